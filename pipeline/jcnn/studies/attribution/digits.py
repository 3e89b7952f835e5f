"""MNIST, 5 v 6 and 0 v 9. The claim: A-ACE peaks at least 33% higher on distinguishing pixels."""

import gzip
from pathlib import Path

import numpy as np
import torch
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from scipy.stats import spearmanr
from torch import Tensor, nn

from jcnn.errors import DataError
from jcnn.explain.causal import Effects, causal_effects
from jcnn.report.charts import tidy
from jcnn.studies.attribution import figures

PAIRS = ((5, 6), (0, 9))
KINDS = {"distinguishing": "#c2571a", "shared": "#0b7285", "background": "#adb5bd"}
NETWORKS, SAMPLES, LEVELS, STEPS = 5, 512, 4, 400
INKED, APART, BLANK = 0.4, 0.4, 0.05  # Of a pixel's mean ink in a class.


def run(source: Path, out: Path, *, seed: int, quick: bool) -> figures.Row:
    """Return peak ratios and Taylor's error, with intervals over independently trained networks.

    Args:
        source: A folder of MNIST's IDX files, gzipped or not. One part is enough.
    """
    images, labels = read_digits(source)
    networks, samples, steps = (2, 16, 60) if quick else (NETWORKS, SAMPLES, STEPS)
    row: figures.Row = {}
    for pair in PAIRS:
        name = f"{pair[0]}v{pair[1]}"
        (train, answers), (test, truth) = split_pair(images, labels, pair, seed)
        kinds = pixel_kinds(train, answers)
        models = [fit(train, answers, seed * networks + at, steps) for at in range(networks)]
        exact, taylor = (
            [
                causal_effects(
                    model, train[:samples], "pixels", target=0, estimator=e, levels=LEVELS
                )
                for model in models
            ]
            for e in ("monte-carlo", "taylor")
        )
        accuracies = [float((model(test).argmax(1) == truth).float().mean()) for model in models]
        row |= figures.mean(f"{name}_accuracy", accuracies)
        row |= _peak_ratios(name, exact, kinds) | _peak_ratios(f"{name}_taylor", taylor, kinds)
        errors = [taylor_errors(*both) for both in zip(taylor, exact, strict=True)]
        for key in errors[0]:
            row |= figures.mean(f"{name}_taylor_{key}", [found[key] for found in errors])
        figures.save(_draw(pair, train, kinds, exact[0], taylor[0]), out / f"{name}.png")
    return row


def read_digits(source: Path) -> tuple[Tensor, Tensor]:
    """Return images (n, 1, 28, 28) in [0, 1] and their digits: the training part if it is there."""
    for part in ("train", "t10k"):
        found = [sorted(source.glob(f"{part}-{kind}*ubyte*")) for kind in ("images", "labels")]
        if all(found):
            images, labels = (_read_idx(paths[0]) for paths in found)
            return images[:, None] / 255, labels.long()
    raise DataError(
        f"{source} holds no MNIST digits. It needs t10k-images-idx3-ubyte and "
        "t10k-labels-idx1-ubyte, or the training part, gzipped or not."
    )


def split_pair(
    images: Tensor, labels: Tensor, pair: tuple[int, int], seed: int
) -> list[tuple[Tensor, Tensor]]:
    """Return the two digits' images and answers, 0 or 1, for training and then a fifth to test."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(np.isin(labels.numpy(), pair)))
    parts = np.split(rows, [len(rows) * 4 // 5])
    return [(images[part], (labels[part] == pair[1]).long()) for part in parts]


def pixel_kinds(images: Tensor, answers: Tensor) -> dict[str, np.ndarray]:
    """Sort pixels by the two classes' mean images alone. Some are of no kind."""
    first, second = (images[answers == answer].mean((0, 1)).numpy() for answer in (0, 1))
    apart = np.abs(first - second) > APART
    return {
        "distinguishing": apart,
        "shared": (np.minimum(first, second) > INKED) & (np.abs(first - second) < APART / 2),
        "background": np.maximum(first, second) < BLANK,
    }


def fit(images: Tensor, answers: Tensor, seed: int, steps: int = STEPS) -> nn.Module:
    """Train a small ReLU network. The publication names none."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        model = nn.Sequential(
            *(nn.Conv2d(1, 8, 5, stride=2, padding=2), nn.ReLU()),
            *(nn.Conv2d(8, 16, 3, stride=2, padding=1), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(16 * 7 * 7, 32), nn.ReLU(), nn.Linear(32, 2)),
        )
        optimiser = torch.optim.Adam(model.parameters(), 2e-3)
        for batch in torch.randint(len(images), (steps, 64)):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(images[batch]), answers[batch]).backward()
            optimiser.step()
    return model.eval().requires_grad_(False)


def taylor_errors(taylor: Effects, exact: Effects) -> dict[str, float]:
    """Return Taylor's mean error in probability, and how alike the two order the regions."""
    return {
        "error": float(np.abs(taylor.expectations - exact.expectations).mean()),
        "rank_correlation": float(spearmanr(taylor.a_ace, exact.a_ace).statistic),
    }


def _read_idx(path: Path) -> Tensor:
    try:
        raw = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        shape = np.frombuffer(raw, ">u4", count=raw[3], offset=4)
        return torch.tensor(np.frombuffer(raw, np.uint8, offset=4 + shape.nbytes).reshape(shape))
    except (ValueError, IndexError, EOFError, gzip.BadGzipFile):
        raise DataError(f"{path} is not a whole IDX file. Fetch it again.") from None


def _peak_ratios(name: str, effects: list[Effects], kinds: dict[str, np.ndarray]) -> figures.Row:
    peaks = {
        kind: [one.heat()[own].max(initial=0) for one in effects] for kind, own in kinds.items()
    }
    row: figures.Row = {}
    for kind in ("shared", "background"):
        row |= figures.ratio(f"{name}_peak_over_{kind}", peaks["distinguishing"], peaks[kind])
    return row


def _draw(
    pair: tuple[int, int],
    images: Tensor,
    kinds: dict[str, np.ndarray],
    exact: Effects,
    taylor: Effects,
) -> Figure:
    figure = Figure(figsize=(13, 2.9), dpi=130, layout="constrained")
    *maps, curves = figure.subplots(1, 5, width_ratios=(1, 1, 1.15, 1.15, 1.9))
    maps[0].imshow(images.mean((0, 1)).numpy(), cmap="grey")
    codes = sum(code * own for code, own in enumerate(kinds.values(), start=1))
    maps[1].imshow(codes, cmap=ListedColormap(["white", *KINDS.values()]), vmin=0, vmax=len(KINDS))
    for axes, effects in zip(maps[2:], (exact, taylor), strict=True):
        figure.colorbar(axes.imshow(effects.heat(), cmap="inferno"), shrink=0.7)
    titles = f"Mean of {pair[0]} and {pair[1]}", "Kinds of pixel", "A-ACE", "A-ACE by Taylor"
    for axes, title in zip(maps, titles, strict=True):
        axes.set_title(title, fontsize=10)
        axes.axis("off")
    for kind, own in kinds.items():
        peak = np.argmax(exact.a_ace * own.flatten())
        curves.plot(exact.levels, exact.curves[peak], ".-", color=KINDS[kind], label=kind)
    tidy(curves, f"ACE on p({pair[0]}) at each kind's peak")
    curves.set_xlabel("Level that the pixel is set to")
    curves.legend(frameon=False, fontsize=8)
    return figure
