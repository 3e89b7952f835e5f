"""The answer of a study that compares variants: which is best, and whether the others differ."""

import numpy as np
import pandas as pd

from jcnn.intervals import Estimate
from jcnn.report.findings import percent

MEASURES = {
    "swapped_accuracy": "accuracy on other classes' backgrounds",
    "accuracy": "test accuracy",
}
MOST_LINES, MOST_NAMED = 16, 6


def compare(table: pd.DataFrame, names: list[str]) -> list[str]:
    """Return the answer, then a line a variant. A test set shares the shortcut, so swaps decide."""
    groups = dict(iter(table.groupby(np.array(names), sort=False)))
    keys = [key for key in MEASURES if table[key].notna().all()]
    figures = {name: {key: _mean(cells, key) for key in keys} for name, cells in groups.items()}
    lines = [
        f"{name}: {'; '.join(f'{MEASURES[key]} {percent(one)}' for key, one in own.items())}; "
        f"{_verdicts(groups[name])}."
        for name, own in figures.items()
    ]
    if len(groups) == 1:
        return lines
    answer = _answer({name: own[keys[0]] for name, own in figures.items()}, MEASURES[keys[0]])
    return [answer, *lines] if len(lines) <= MOST_LINES else [answer]


def _mean(cells: pd.DataFrame, key: str) -> Estimate:
    """Seeds share their test images, so more of them do not narrow the interval."""
    return Estimate(*(float(cells[key + end].mean()) for end in ("", "_low", "_high")))


def _answer(figures: dict[str, Estimate], measure: str) -> str:
    best = max(figures, key=lambda name: figures[name].value)
    worse = [name for name, one in figures.items() if one.high < figures[best].low]
    lead = f"{best}, at {percent(figures[best])}"
    if not worse:
        return (
            f"No variant is shown to differ in {measure}: every 95% interval meets that of {lead}."
        )
    named = [f"{name}, at {percent(figures[name])}" for name in worse[:MOST_NAMED]]
    more = f"; and {len(worse) - MOST_NAMED} more" * (len(worse) > MOST_NAMED)
    rest = " The others cannot be told from the best." * (len(worse) + 1 < len(figures))
    return f"The best {measure} is that of {lead}. Surely worse: {'; '.join(named)}{more}.{rest}"


def _verdicts(cells: pd.DataFrame) -> str:
    verdicts = cells["uses_shortcut"].dropna()
    if verdicts.empty:
        return "the audit cannot tell"
    return f"a shortcut is flagged in {int(verdicts.sum())} of {len(verdicts)} runs"
