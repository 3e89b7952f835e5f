"""Which training images and drawn masks a run may use. Smaller selections nest in larger ones."""

import numpy as np
import pandas as pd

from jcnn.config import Settings
from jcnn.data.dataset import Dataset
from jcnn.errors import SettingsError, suggest

DETAILED = {"train": 2_000, "val": 1_000, "test": 500}
MOST_CALIBRATING = 5_000


def split_rows(dataset: Dataset, split: str) -> np.ndarray:
    return np.flatnonzero(dataset.manifest["split"] == split)


def has_drawn_mask(dataset: Dataset) -> np.ndarray:
    return dataset.manifest["annotation"].isin(["pixels", "box"]).to_numpy()


def drawn_training_rows(dataset: Dataset) -> np.ndarray:
    rows = split_rows(dataset, "train")
    return rows[has_drawn_mask(dataset)[rows]]


def strata(targets: np.ndarray) -> np.ndarray:
    """Number each row by its class or, for multi-label data, by its set of classes."""
    packed = np.ascontiguousarray(np.packbits(targets, axis=1))  # Bytes sort far faster than rows.
    return np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_inverse=True)[1]


def in_turns(kinds: np.ndarray) -> np.ndarray:
    """Return the order that takes the first of each kind, then the second of each, and so on."""
    turn = pd.Series(kinds).groupby(kinds).cumcount().to_numpy()
    return np.argsort(turn, kind="stable")


def shuffled(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """Order rows at random, with the classes in turn. New images change few of the first ones."""
    rows = rows[np.argsort(dataset.lots()[rows])]
    return rows[in_turns(strata(dataset.targets[rows]))]


def sample(dataset: Dataset, rows: np.ndarray, most: int, *, even: bool = True) -> np.ndarray:
    """Return at most so many of the sorted rows, among them some of every class.

    Args:
        even: Take the classes in turn and, in each, the groups, with drawn images first. The rare
            ones are then kept whole. Otherwise the classes keep their proportions.
    """
    if len(rows) <= most:
        return rows
    rows = rows[np.lexsort((dataset.lots()[rows], ~has_drawn_mask(dataset)[rows] & even))]
    # With several labels an image there may be as many sets as images, so the rarest label counts.
    labels = dataset.targets[rows]
    by_rarity = labels[:, np.argsort(labels.sum(0), kind="stable")]
    kinds = np.where(labels.any(1), by_rarity.argmax(1), labels.shape[1])
    if even:
        groups = pd.factorize(dataset.manifest["group"].to_numpy()[rows], use_na_sentinel=False)[0]
        order = in_turns(kinds * (groups.max() + 1) + groups)
        order = order[in_turns(kinds[order])]
    else:
        order = np.argsort(pd.Series(kinds).duplicated().to_numpy(), kind="stable")
    return np.sort(rows[order[:most]])


def in_detail(dataset: Dataset, split: str, rows: np.ndarray | None = None) -> np.ndarray:
    """Return the rows whose masks and maps are looked at: all, or a large data set's sample."""
    rows = split_rows(dataset, split) if rows is None else rows
    most = max(DETAILED[split], 2 * len(dataset.classes))
    return sample(dataset, rows, most) if dataset.is_large else rows


def for_calibration(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """Return enough of these validation rows: in the classes' proportions, and all rare ones."""
    usual = sample(dataset, rows, MOST_CALIBRATING, even=False)
    return np.union1d(usual, in_detail(dataset, "val", rows))


def folds(units: np.ndarray, count: int) -> np.ndarray:
    """Deal the units out at random, and number each row by its unit's fold."""
    distinct, places = np.unique(units, return_inverse=True)
    return np.random.default_rng(0).permutation(len(distinct))[places] % count


def balancing_weights(targets: np.ndarray) -> np.ndarray:
    """Return a weight a row, with which every stratum counts alike."""
    groups = strata(targets)
    return 1 / np.bincount(groups)[groups]


def training_rows(dataset: Dataset, settings: Settings) -> np.ndarray:
    """Return `data.train_size` rows. Those with masks come first, so that no size loses masks."""
    rows = _stratified_order(dataset, split_rows(dataset, "train"), settings.seed)
    chosen = _first(rows, settings.data.train_size, "data.train_size", "training images")
    if lost := np.flatnonzero(dataset.targets[rows].any(0) & ~dataset.targets[chosen].any(0)).size:
        raise SettingsError(f"data.train_size leaves {lost} classes without an image. Raise it.")
    return chosen


def fewest_images(dataset: Dataset, seed: int) -> int:
    """Return the smallest `data.train_size` that leaves no class out."""
    rows = _stratified_order(dataset, split_rows(dataset, "train"), seed)
    return max(2, 1 + int(dataset.targets[rows].argmax(0).max()))


def mask_rows(dataset: Dataset, settings: Settings) -> np.ndarray:
    """Return the `data.mask_count` training rows whose drawn masks may be used."""
    rows = training_rows(dataset, settings)
    usable = has_drawn_mask(dataset)
    if (names := settings.data.mask_classes) is not None:
        usable = usable & dataset.targets[:, _columns(dataset, names)].any(1)
    rows = _stratified_order(dataset, rows[usable[rows]], settings.seed)
    return _first(rows, settings.data.mask_count, "data.mask_count", "training images with masks")


def undrawn_classes(dataset: Dataset, rows: np.ndarray) -> list[str]:
    """Return the classes that none of these rows has, leaving out those without evidence."""
    drawn = dataset.targets[rows].any(0)
    missing = (name for name, found in zip(dataset.classes, drawn, strict=True) if not found)
    return [name for name in missing if name not in dataset.no_evidence]


def _stratified_order(dataset: Dataset, rows: np.ndarray, seed: int) -> np.ndarray:
    """Order rows so that every prefix has the classes in proportion, each at least once."""
    table = pd.DataFrame(
        {
            "row": rows,
            "stratum": strata(dataset.targets[rows]),
            "bare": ~has_drawn_mask(dataset)[rows],
            "lot": dataset.lots(seed)[rows],
        }
    ).sort_values(["bare", "lot"])
    by_stratum = table.groupby("stratum")["row"]
    table["place"] = by_stratum.cumcount() / by_stratum.transform("size")
    return table.sort_values(["place", "stratum"])["row"].to_numpy()


def _columns(dataset: Dataset, names: list[str]) -> list[int]:
    for name in names:
        if name not in dataset.classes:
            raise SettingsError(
                f"data.mask_classes names {name}, which is not a class."
                f"{suggest(name, dataset.classes)}"
            )
    return [dataset.classes.index(name) for name in names]


def _first(rows: np.ndarray, count: int | None, setting: str, what: str) -> np.ndarray:
    if count is not None and count > len(rows):
        raise SettingsError(
            f"{setting} is {count}, but there are {len(rows)} {what}. "
            "Lower it, or set it to null to use them all."
        )
    return np.sort(rows[:count])
