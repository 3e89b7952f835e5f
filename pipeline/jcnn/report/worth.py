"""How many labelled images one mask is worth, from a grid of data sizes and mask counts."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from jcnn.intervals import student_mean

SIZE, MASKS = "data.train_size", "data.mask_count"


@dataclass(frozen=True)
class Curve:
    """A figure as a straight line in the logarithm of the number of images."""

    slope: float
    intercept: float

    @classmethod
    def fit(cls, cells: pd.DataFrame, figure: str) -> Self:
        slope, intercept = np.polyfit(np.log(cells[SIZE].astype(float)), cells[figure], 1)
        return cls(float(slope), float(intercept))

    def at(self, images: float) -> float:
        return self.intercept + self.slope * float(np.log(images))


def is_grid(table: pd.DataFrame, keys: list[str]) -> bool:
    numbers = set(keys) == {SIZE, MASKS} and all(
        pd.api.types.is_numeric_dtype(table[k]) for k in keys
    )
    return numbers and table[SIZE].nunique() > 1


def mask_worth(table: pd.DataFrame) -> list[str]:
    """Return a sentence for each mask count. Nothing is extrapolated beyond the sizes tried."""
    baseline = table[table[MASKS] == 0]
    if baseline[SIZE].nunique() < 2:
        return ["Without cells that have no masks, at two sizes or more, a mask has no price."]
    return [
        f"With {count:,} masks, {_worth(int(count), cells, baseline)}."
        for count, cells in table[table[MASKS] > 0].astype({MASKS: int}).groupby(MASKS)
    ]


def _worth(masks: int, cells: pd.DataFrame, baseline: pd.DataFrame) -> str:
    pairs = cells.merge(baseline, on=[SIZE, "seed"], suffixes=("", "_baseline"))
    if pairs[SIZE].nunique() < 2:
        return "too few cells finished to tell"
    gain, low, high = student_mean(
        100 * (pairs["accuracy"] - pairs["accuracy_baseline"]).to_numpy()
    )
    interval = f"95% interval over cells {low:.1f} to {high:.1f}"
    change = f"accuracy changes by {gain:+.1f} points ({interval})"
    if high < 0:
        return f"{change}, so here the masks cost accuracy and are worth no images"
    if low <= 0:
        return f"{change}, so no worth in images can be shown"

    fewest, most = int(pairs[SIZE].min()), int(pairs[SIZE].max())
    guided, goal = Curve.fit(pairs, "accuracy"), Curve.fit(pairs, "accuracy_baseline").at(most)
    if guided.at(fewest) >= goal:
        return (
            f"{change}. {fewest:,} images with them beat {most:,} without, so one mask is worth "
            f"more than {_images((most - fewest) / masks)}"
        )
    if guided.at(most) <= goal:
        return f"{change}, but the gain is gone at {most:,} images"
    needed = round(float(np.exp((goal - guided.intercept) / guided.slope)))
    return (
        f"{change}. {needed:,} images with them match {most:,} without, so one mask is worth "
        f"about {_images((most - needed) / masks)}"
    )


def _images(count: float) -> str:
    return f"{count:,.{0 if count >= 10 else 1}f} labelled images"
