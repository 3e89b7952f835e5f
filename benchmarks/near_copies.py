"""How well `convert` keeps one item's shots in one split, when no column names the items.

    python -m benchmarks.near_copies DATA

DATA has a folder for each data set, with images/ and labels.csv.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from jcnn import config
from jcnn.data import manifest
from jcnn.intake.convert import convert

DATA_SETS = ("tiles", "waterbirds", "plants", "pets", "brain_mri")


def converted(folder: Path, scratch: Path) -> pd.DataFrame:
    changes = {"images": folder / "images", "labels": folder / "labels.csv", "annotations": []}
    if folder.name == "tiles":
        changes["columns"] = {"unit": None, "split": None}
    settings = config.load(overrides={"data": changes})
    convert(settings, scratch / "dataset", scratch / "cache", scratch / "splits.csv")
    return manifest.read(scratch / "dataset")[0].to_pandas()


def tiles_of(rows: pd.DataFrame) -> np.ndarray:
    """Part the units of over six shots, which join several tiles, by label, size and number."""
    unit, label = rows["given_unit"].to_numpy(), rows["label"].to_numpy()
    sides = np.log(rows[["height", "width"]].to_numpy())
    number = rows["image"].str.split("_").str[1].astype(int).to_numpy()
    alike = (label[:, None] == label) & (np.abs(sides[:, None] - sides).max(-1) < 0.15)
    alike &= np.abs(number[:, None] - number) < 150
    is_one_tile = np.bincount(unit)[unit] <= 6
    return connected_components((unit[:, None] == unit) & (alike | is_one_tile))[1]


def unseen_share(items: np.ndarray, splits: pd.Series) -> float:
    return 1 - np.isin(items[splits == "test"], items[splits == "train"]).mean()


def main(data: Path) -> None:
    for name in DATA_SETS:
        with tempfile.TemporaryDirectory() as scratch:
            rows = converted(data / name, Path(scratch))
        print(
            f"{name}: {len(rows)} images, {rows['left_out'].count()} left out, largest unit "
            f"{rows['unit'].value_counts().max()}"
        )
        if name == "tiles":
            given = pd.read_csv(data / name / "labels.csv").rename(columns={"unit": "given_unit"})
            rows = rows.merge(given.drop(columns="split"), on="image")
            print(
                f"  test images with no shot in training: "
                f"{unseen_share(tiles_of(rows), rows['split']):.1%} by tile, "
                f"{unseen_share(rows['given_unit'].to_numpy(), rows['split']):.1%} by unit"
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
