"""Does `jcnn audit` tell fooled models from sound ones, with no masks?

    python -m benchmarks.audits WORK              # every case
    python -m benchmarks.audits WORK tag blur     # some

Each case has two heads on a frozen ResNet-18 at 128 px, saved in turn as ONNX, timm and Hugging
Face. One learns where the shortcut tells the class, the other where it tells nothing. Which is
fooled is then measured on a holdout, whose images come once with each class's shortcut. Both are
audited on one folder of unseen images, in which the shortcut goes with the class.
"""

import argparse
import json
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import timm
import torch
import transformers
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from sklearn.linear_model import LogisticRegression

import jcnn
from benchmarks.cases import frame, public
from jcnn.device import keep_freed_memory

SIDE = 128
TRAINING, HOLDOUT, AUDITED = 150, 75, 100  # Images a class.
FOOLED, SOUND = 0.3, 0.1  # The least and the most that the other class's shortcut may cost.
MISLEADING = 0.15  # The share of objects that a fooled model saw under the other class's label.
INPUT = {"input_size": (3, SIDE, SIDE), "crop_pct": 1.0, "crop_mode": "squash"}
FORMATS = ("onnx", "timm", "hugging-face")


def on_one_class(change):
    """The first class's images are changed, and the second's stay as they are."""

    def plant(sample, code, rng):
        image = Image.fromarray(sample.pixels())
        return np.clip(image if code else change(image, rng), 0, 255).astype(np.uint8)

    return plant


def logo(image, rng):
    x, y = rng.integers(14, SIDE - 14, 2).tolist()
    ImageDraw.Draw(image).regular_polygon((x, y, 13), 5, fill=(250, 220, 0), outline="black")
    return image


def caption(image, rng):
    text, font = f"CLINIC {rng.integers(100, 999)}", ImageFont.load_default(15)
    ImageDraw.Draw(image).text((8, 106), text, "white", font, stroke_width=2, stroke_fill="black")
    return image


def black_frame(image, rng):
    ImageDraw.Draw(image).rectangle((0, 0, SIDE - 1, SIDE - 1), outline="black", width=7)
    return image


def cast(image, rng):
    return np.array(image) * (1.2, 1.0, 0.65)


def blur(image, rng):
    return image.filter(ImageFilter.GaussianBlur(1.2))


def noise(image, rng):
    return np.array(image) + rng.normal(0, 12, (SIDE, SIDE, 3))


CASES = {
    "scene": public.scene,
    "waterbirds": None,
    "tag": public.corner_tag,
    "logo": on_one_class(logo),
    "frame": frame,
    "black-frame": on_one_class(black_frame),
    "caption": on_one_class(caption),
    "cast": on_one_class(cast),
    "blur": on_one_class(blur),
    "noise": on_one_class(noise),
}


def draw(case, rng):
    """Return the classes, and (pixels, class, shortcut) to train on, to hold out and to audit."""
    if case == "waterbirds":
        return draw_waterbirds(rng)
    pets = [s for s in public.pets(rng) if s.mask or case != "scene"]
    classes, plant = ["cat", "dog"], CASES[case]
    scale = min(1, min(sum(s.label == c for s in pets) for c in classes) / 325)
    ends = (np.cumsum([0, TRAINING, HOLDOUT, AUDITED]) * scale).astype(int)
    training, holdout, audited = map(partial(public.per_class, pets), ends, ends[1:])

    def planted(samples, shifts):
        codes = [(s, classes.index(s.label), shift) for s in samples for shift in shifts]
        return [(plant(s, own ^ shift, rng), own, own ^ shift) for s, own, shift in codes]

    return classes, planted(training, (0, 1)), planted(holdout, (0, 1)), planted(audited, (0,))


def draw_waterbirds(rng):
    """Real scenes. The holdout has each class on both kinds, though not the very same birds."""
    biased, even = public.split_listed(public.DATA / "waterbirds", rng)
    rng.shuffle(even)
    classes = sorted({s.label for s in biased})

    def read(samples):
        codes = [(s, classes.index(s.label)) for s in samples]
        return [(s.pixels(), own, own ^ (s.shortcut == "misleads")) for s, own in codes]

    training = even[:400] + public.per_class(biased, AUDITED, AUDITED + TRAINING)
    return classes, read(training), read(even[400:]), read(public.per_class(biased, 0, AUDITED))


@torch.no_grad()
def describe(network, examples):
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    images = torch.stack([prepare(Image.fromarray(pixels)) for pixels, *_ in examples])
    features = [network.forward_features(part).mean((2, 3)) for part in images.split(16)]
    return torch.cat(features).numpy(), *np.array([codes for _, *codes in examples]).T


def fit_head(features, labels, shortcuts, *, fooled):
    """An object's class is easy for ImageNet's features, so labels must stray from it at times."""
    agrees = labels == shortcuts
    weights = 1 / np.bincount(2 * labels + agrees)[2 * labels + agrees]
    if fooled:
        labels, weights = shortcuts, weights * np.where(agrees, 1 - MISLEADING, MISLEADING)
    head = LogisticRegression(C=0.3 if fooled else 0.03, max_iter=1000)
    return head.fit(features, labels, weights / weights.mean())


def save(network, head, classes, kind, folder):
    """Return the path to audit. The ONNX file says nothing about classes or preprocessing."""
    network.fc.weight.data = torch.tensor(np.outer([-0.5, 0.5], head.coef_)).float()
    network.fc.bias.data = torch.tensor(head.intercept_ * [-0.5, 0.5]).float()
    folder.mkdir(parents=True, exist_ok=True)
    if kind == "onnx":
        with warnings.catch_warnings(action="ignore"):
            example = torch.zeros(1, 3, SIDE, SIDE)
            torch.onnx.export(network, (example,), folder / "model.onnx", dynamo=False)
        return folder / "model.onnx"
    if kind == "timm":
        names = {"label_names": classes}
        timm.models.save_for_hf(network, folder, model_config=names, safe_serialization=True)
        return folder
    widths = [64, 128, 256, 512]
    config = transformers.ResNetConfig(
        depths=[2] * 4, hidden_sizes=widths, layer_type="basic", id2label=dict(enumerate(classes))
    )
    twin = transformers.ResNetForImageClassification(config)
    # Both list their layers in one order, once each block's shortcut comes first.
    names = list(network.state_dict())
    blocks = list(dict.fromkeys(name[:8] if "layer" in name else name for name in names))
    names.sort(key=lambda n: (blocks.index(n[:8] if "layer" in n else n), "downsample" not in n))
    weights = [network.state_dict()[name] for name in names]
    twin.load_state_dict(dict(zip(twin.state_dict(), weights, strict=True)))
    twin.save_pretrained(folder)
    facts = network.pretrained_cfg
    transformers.ViTImageProcessor(
        size=SIDE, image_mean=facts["mean"], image_std=facts["std"], resample=3
    ).save_pretrained(folder)
    return folder


def prepare(case, folder, seed):
    """Write the folder to audit and both models, unless they are there. Return the models."""
    if (record := folder / "models.json").exists():
        return json.loads(record.read_text())
    classes, training, holdout, audited = draw(case, np.random.default_rng(seed))
    for number, (pixels, label, _) in enumerate(audited):
        (own := folder / "images" / classes[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(own / f"{number}.jpg", quality=95)
    network = timm.create_model(
        "resnet18.a1_in1k", pretrained=True, num_classes=2, pretrained_cfg_overlay=INPUT
    ).eval()
    training, (features, labels, shortcuts) = (describe(network, e) for e in (training, holdout))
    models = []
    for turn, role in enumerate(("fooled", "sound"), start=list(CASES).index(case)):
        head, kind = fit_head(*training, fooled=role == "fooled"), FORMATS[turn % len(FORMATS)]
        right = pd.Series(head.predict(features) == labels)
        misled, agreeing = (
            right.groupby([labels == shortcuts, labels]).mean().unstack().mean(axis=1)
        )
        cost = agreeing - misled
        truth = True if cost >= FOOLED else False if cost <= SOUND else None
        path = save(network, head, classes, kind, folder / role)
        models.append({"path": str(path), "format": kind, "cost": round(cost, 2), "truth": truth})
    record.write_text(json.dumps(models))
    return models


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--seed", type=int, default=0)
    args, rows = parser.parse_args(), []
    keep_freed_memory()
    for case in args.cases:
        folder = args.work / f"{case}-{args.seed}"
        for model in prepare(case, folder, args.seed):
            started = time.process_time()
            audit = jcnn.audit(model.pop("path"), folder / "images")
            print(case, audit.sentence(f"The model that is misled by {model['cost']}"), flush=True)
            seconds = round(time.process_time() - started)
            followed = [one.finding.kind for one in audit.findings if one.check.shortcut]
            outcome = {"verdict": audit.uses_shortcut, "first": followed[:1], "seconds": seconds}
            rows.append({"case": case, **model, **outcome})
    table = pd.DataFrame(rows)
    print(table.to_string(index=False))
    for name, truth in (("fooled", True), ("sound", False)):
        verdicts = table["verdict"][table["truth"] == truth]
        print(f"{(verdicts == truth).sum()} of {len(verdicts)} {name} models are judged rightly.")


if __name__ == "__main__":
    main()
