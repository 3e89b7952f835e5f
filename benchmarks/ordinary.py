"""What a good engineer would write without jcnn. These are the rivals of `benchmarks.speed`.

    python -m benchmarks.ordinary probe BACKBONE IMAGES GROUPS MODEL
    python -m benchmarks.ordinary predict MODEL IMAGES CSV [torch | onnx | onnx-int8]
    python -m benchmarks.ordinary export MODEL
    python -m benchmarks.ordinary read IMAGES HEIGHT WIDTH

They use bf16 where the device has it, channels-last, JPEG decoding at a reduced size, and workers.
"""

import csv
import os
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader

SIDE, BATCH = 224, 16
CUDA = torch.cuda.is_available()
DEVICE = "cuda" if CUDA else "cpu"
HAS_BF16 = torch.cuda.is_bf16_supported() if CUDA else torch.cpu._is_avx512_bf16_supported()
PRECISION = torch.bfloat16 if HAS_BF16 else torch.float32
MEAN, STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


class Photos(torch.utils.data.Dataset):
    def __init__(self, folder, size=(SIDE, SIDE)):
        self.paths, self.size = sorted(Path(folder).rglob("*.jpg")), size

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, place):
        (photo := Image.open(self.paths[place])).draft("RGB", self.size[::-1])
        return torch.from_numpy(
            np.array(photo.convert("RGB").resize(self.size[::-1], Image.BILINEAR))
        )


def batches(photos):
    for pixels in DataLoader(photos, BATCH, num_workers=min(8, os.cpu_count()), pin_memory=CUDA):
        yield (pixels.permute(0, 3, 1, 2) / 255 - MEAN) / STD


class Probed(torch.nn.Module):
    """A frozen timm transformer with a linear layer on its class token and its mean patch."""

    def __init__(self, backbone, linear=None):
        import timm

        super().__init__()
        self.network = timm.create_model(backbone, pretrained=True, img_size=SIDE)
        self.linear = linear or torch.nn.Identity()

    def forward(self, images):
        tokens = self.network.forward_features(images).float()
        parts = tokens[:, 0], tokens[:, 1:].mean(1)
        return self.linear(torch.cat([torch.nn.functional.normalize(part) for part in parts], 1))

    @torch.inference_mode()
    def run(self, photos):
        self.eval().to(DEVICE).network.to(PRECISION, memory_format=torch.channels_last)
        return torch.cat([self(one.to(DEVICE, PRECISION)).cpu() for one in batches(photos)]).numpy()


def probe(backbone, images, groups, model):
    """Fit the last layer with every class and group counting alike (Kirichenko et al. 2023).

    Cross-validation chooses the penalty, by the worst group.
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold

    photos, group_of = Photos(images), dict(csv.reader(Path(groups).read_text().splitlines()))
    classes, labels = np.unique([path.parent.name for path in photos.paths], return_inverse=True)
    names = [f"{path.parent.name} {group_of[path.name]}" for path in photos.paths]
    cells, vectors = np.unique(names, return_inverse=True)[1], Probed(backbone).run(photos)
    weights = len(cells) / (cells.max() + 1) / np.bincount(cells)[cells]

    def fit(inverse, rows):
        head = LogisticRegression(C=inverse, max_iter=300)
        return head.fit(vectors[rows], labels[rows], weights[rows])

    def worst_group(inverse):
        right = np.zeros(len(cells))
        for rows, held_out in StratifiedKFold(5, shuffle=True, random_state=0).split(cells, cells):
            right[held_out] = fit(inverse, rows).predict(vectors[held_out]) == labels[held_out]
        return (np.bincount(cells, right) / np.bincount(cells)).min()

    head = fit(max((0.01, 0.1, 1, 10, 100), key=worst_group), slice(None))
    np.savez(model, backbone=backbone, classes=classes, weight=head.coef_, bias=head.intercept_)


def load(model):
    stored = np.load(model)
    linear = torch.nn.Linear(*stored["weight"].shape[::-1])
    linear.load_state_dict({name: torch.tensor(stored[name]) for name in ("weight", "bias")})
    return Probed(str(stored["backbone"]), linear).eval()


def export(model):
    from onnxruntime.quantization import quantize_dynamic

    exact, example = f"{model}.onnx", torch.rand(2, 3, SIDE, SIDE)
    program = torch.onnx.export(
        load(model), (example,), dynamic_shapes=[{0: "batch"}], verbose=False
    )
    program.save(exact, external_data=False)
    import onnx

    del (graph := onnx.load(exact)).graph.value_info[:]  # The quantiser infers other shapes.
    quantize_dynamic(graph, f"{model}.onnx-int8", op_types_to_quantize=["MatMul"], per_channel=True)


def predict(model, images, out, runtime="torch"):
    photos = Photos(images)
    if runtime == "torch":
        scores = load(model).run(photos)
    else:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        session = onnxruntime.InferenceSession(f"{model}.{runtime}")
        name = session.get_inputs()[0].name
        scores = np.concatenate(
            [session.run(None, {name: one.numpy()})[0] for one in batches(photos)]
        )
    answers = scores.argmax(1) if scores.shape[1] > 1 else (scores[:, 0] > 0).astype(int)
    with Path(out).open("w", newline="") as file:
        rows = zip(photos.paths, np.load(model)["classes"][answers], strict=True)
        csv.writer(file).writerows([("image", "label"), *rows])


def read(images, height, width):
    """One pass over a folder, as `ImageFolder` makes in each epoch."""
    for _ in DataLoader(Photos(images, (int(height), int(width))), 64, num_workers=os.cpu_count()):
        pass


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
