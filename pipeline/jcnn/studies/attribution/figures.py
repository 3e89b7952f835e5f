"""What both experiments report: means with 95% intervals, and pictures."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from jcnn import files
from jcnn.intervals import proportion, student_mean
from jcnn.report.charts import as_png

Row = dict[str, float | None]


def mean(name: str, values: Sequence[float] | np.ndarray) -> Row:
    """Return the mean of the finite values with Student's interval, as `name[_low|_high]`."""
    finite = np.asarray(values, float)[np.isfinite(values)]
    if len(finite) < 2:
        return _row(name, float(finite[0]) if len(finite) else None, None, None)
    return _row(name, *student_mean(finite))


def share(name: str, hits: np.ndarray) -> Row:
    """As `mean`, for booleans, with Wilson's interval."""
    return _row(name, *proportion(hits) or (None, None, None))


def ratio(name: str, above: Sequence[float], below: Sequence[float]) -> Row:
    """As `mean`, for the geometric mean of ratios."""
    with np.errstate(divide="ignore", invalid="ignore"):
        logarithms = mean(name, np.log(np.divide(above, below)))
    return {key: None if log is None else float(np.exp(log)) for key, log in logarithms.items()}


def save(figure: Figure, target: Path) -> None:
    with files.atomic(target) as draft:
        draft.write_bytes(as_png(figure))


def _row(name: str, value: float | None, low: float | None, high: float | None) -> Row:
    return {name: value, f"{name}_low": low, f"{name}_high": high}
