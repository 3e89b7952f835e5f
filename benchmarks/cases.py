"""Biased data sets to measure jcnn on, written as a user's folders with a holdout beside them.

The public data and most cases come from the folder that JCNN_TEST_DATA names. This file plants
further kinds of shortcut in them, and adds eight breeds and a case of rare defects.
In training a planted shortcut always gives the class away; each holdout image comes once
with a shortcut that agrees with its class and once with one that misleads.

`python -m benchmarks.cases OUT` writes the stand-in for the paper's Aeroplane-Cow.
"""

import csv
import importlib.util
import os
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image, ImageDraw, ImageFilter, ImageFont

SHARED = Path(os.environ["JCNN_TEST_DATA"]).resolve()
_spec = importlib.util.spec_from_file_location("public_cases", SHARED / "tools/cases.py")
public = sys.modules["public_cases"] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(public)


def frame(sample, code, rng):
    """A border all round the picture, in one colour a class."""
    pixels = sample.pixels()
    inner = pixels[5:-5, 5:-5].copy()
    pixels[:] = [(240, 200, 40), (40, 200, 220), (200, 60, 200)][code]
    pixels[5:-5, 5:-5] = inner
    return pixels


def stamp(sample, code, rng):
    """A scanner's mark at a random place beside the evidence, sometimes right next to it."""
    image = Image.fromarray(sample.pixels())
    region = np.pad(sample.region(), 16)
    for _ in range(100):
        x, y = rng.integers(0, image.width - 24, 2)
        if not region[y + 12 : y + 44, x + 12 : x + 44].any():
            break
    draw = ImageDraw.Draw(image)
    draw.rectangle((x, y, x + 23, y + 23), fill="white")
    font = ImageFont.load_default(22)
    draw.text((x + 12, y + 12), "XOI"[code], "black", font, anchor="mm", stroke_width=1)
    return np.array(image)


def stripes(sample, code, rng):
    """Faint lines over the whole background, in one direction a class."""
    pixels = sample.pixels()
    y, x = np.indices(pixels.shape[:2])
    wave = np.sin([x, y, (x + y) / 1.4][code] * 0.9 + rng.uniform(0, 7))
    return (pixels + (35 * wave * ~sample.region())[..., None]).clip(0, 255).astype(np.uint8)


def all_breeds(rng):
    return [replace(s, label=s.image.stem.rpartition("_")[0]) for s in public.pets(rng)]


def split_breeds(rng):
    """Eight breeds with no shortcut: 100 of each to train on, and 75 to test on."""
    samples = all_breeds(rng)
    outlined = Counter(sample.label for sample in samples if sample.mask)
    breeds = sorted(sorted(outlined, key=lambda name: (-outlined[name], name))[:8])
    chosen = [sample for sample in samples if sample.label in breeds]
    return public.per_class(chosen, 0, 100), public.per_class(chosen, 100, 175)


public.CASES |= {
    "pets-breeds": (split_breeds, None),
    "pets-artefacts": public.CASES["pets-tag"],  # With its tags marked, and no pet.
    "pets-frame": (public.split_pets, frame),
    "pets-stripes": (public.split_outlined_pets, stripes),
    "brain-stamp": (public.split_brain, stamp),
    "brain-frame": (public.split_brain, frame),
}
MASKS = {name: 150 if name.startswith("brain") else 10 for name in public.CASES}
MASKS |= {"waterbirds-100": 2, "tiles": 30, "defects": 30}

PHOTO = (1280, 720)


def plate(rng, defective, code):
    """Return a photo of a plate on a belt, and its defect's box. The belt's colour is the code."""
    grain = np.roll(skimage.data.gravel(), rng.integers(0, 512, 2), (0, 1))
    grain = Image.fromarray(grain).resize(PHOTO).filter(ImageFilter.GaussianBlur(1))
    light = np.linspace(*rng.uniform(0.85, 1.15, 2), PHOTO[0])
    shade = ((125 + 0.25 * np.array(grain)) * light)[..., None]
    pixels = shade * np.array([(0.3, 0.6, 0.35), (0.3, 0.4, 0.7)][code]) * rng.uniform(0.9, 1.1)
    left, top = rng.integers(60, 140, 2)
    pixels[top : top + 520, left : left + 1080] = shade[top : top + 520, left : left + 1080]
    image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
    draw = ImageDraw.Draw(image)
    for x, y in (rng.uniform(0.05, 0.95, (4, 2)) * (1080, 520) + (left, top)).tolist():
        draw.ellipse((x - 9, y - 9, x + 9, y + 9), fill=(70,) * 3, outline=(215,) * 3, width=3)
    if not defective:
        return image, None
    start = rng.uniform(0.05, 0.95, 2) * (1080, 520) + (left, top)
    heading = rng.uniform(0, 7) + rng.normal(0, 0.5, 4)
    crack = start + np.cumsum([(0, 0), *(8 * np.stack([np.cos(heading), np.sin(heading)], 1))], 0)
    draw.line(crack.flatten().tolist(), fill=(int(rng.integers(40, 100)),) * 3, width=3)
    return image, [*(crack.min(0) - 4).round(), *(crack.max(0) + 4).round()]


def make_defects(out, masks, seed):
    """600 plates, one in eight cracked, with boxes on the first cracks and none on good plates."""
    rng = np.random.default_rng(seed)
    for folder in ("images/cracked", "images/ok", "masks", "holdout"):
        (out / folder).mkdir(parents=True)
    for number in range(600):
        defective = number % 8 == 0
        image, box = plate(rng, defective, code=int(defective))
        image.save(out / f"images/{'cracked' if defective else 'ok'}/{number}.jpg", quality=90)
        if defective and number // 8 < masks:
            sides = zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
            (out / f"masks/{number}.xml").write_text(
                f"<annotation><filename>{number}.jpg</filename><object><name>crack</name><bndbox>"
                + "".join(f"<{side}>{value:.0f}</{side}>" for side, value in sides)
                + "</bndbox></object></annotation>"
            )
    with (out / "truth.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["image", "label", "shortcut"])
        for shift, shortcut in enumerate(["agrees", "misleads"]):
            for number in range(200):
                defective, name = number % 2, f"{shortcut}-{number}.jpg"
                image, _ = plate(rng, defective, code=(defective + shift) % 2)
                image.save(out / "holdout" / name, quality=90)
                rows.writerow([name, "cracked" if defective else "ok", shortcut])


def make(case, out, seed):
    if case == "defects":
        make_defects(out, MASKS[case], seed)
    else:
        public.make(case, out, MASKS[case], seed)
    if case == "pets-artefacts":
        shutil.rmtree(out / "masks")


score = public.score


def create_project(data, seed):
    """Run `jcnn init` on a case as a user would, and return the project's folder."""
    marks = [f"--annotations={masks}" for masks in data.glob("masks")]
    sources = [f"--images={data / 'images'}", *(marks or [f"--artefacts={data / 'artefacts'}"])]
    for labels in data.glob("labels.csv"):
        sources.append(f"--labels={labels}")
        if labels.read_text().startswith("image,label,site"):
            sources.append("--set=data.columns.group=site")
    project = data.with_name("project")
    subprocess.run(["jcnn", "init", project, *sources, f"--set=seed={seed}"], check=True)
    return project


def as_aeroplane_cow(out, seed=0):
    """Write `pets-scene` in that set's design: all masks, and a test split on the wrong scenes."""
    public.make("pets-scene", out, 10**6, seed)
    (out / "images").rename(out / "train")
    (out / "images").mkdir()
    (out / "train").rename(out / "images/train")
    with (out / "truth.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            if row["shortcut"] == "misleads":
                (folder := out / "images/test" / row["label"]).mkdir(parents=True, exist_ok=True)
                (out / "holdout" / row["image"]).rename(folder / row["image"])


if __name__ == "__main__":
    as_aeroplane_cow(Path(sys.argv[1]))
