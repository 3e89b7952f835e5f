"""The Great Expectations suite on the manifest, and the problem that each failure stands for."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from jcnn.data import manifest
from jcnn.intake.output import read_problems
from jcnn.intake.problems import Cause, Problem
from jcnn.validation import tables

LARGEST_MASK_SHARE = 0.995
LEAST_READABLE_SHARE = 0.5


@dataclass(frozen=True)
class Rule:
    """A column's allowed range. A null passes: it marks a row that the rule is not about."""

    cause: Cause
    column: str
    least: float | None = None
    most: float | None = None
    detail: str = ""  # A template over the row's columns.


IMAGE_RULES = [
    Rule(Cause.NO_LABEL, "labelled", least=1),
    Rule(Cause.EMPTY_MASK, "needed_mask_area", least=1),
    Rule(Cause.EVIDENCE_IN_EMPTY_CLASS, "unwanted_mask_area", most=0),
    Rule(Cause.FULL_MASK, "mask_share", most=LARGEST_MASK_SHARE),
    Rule(Cause.UNIT_IN_TWO_SPLITS, "splits_of_unit", most=1, detail="in {split}"),
]
CLASS_RULES = [
    Rule(Cause.CLASS_NOT_TRAINED, "train", least=1, detail="{counts}"),
    Rule(Cause.SMALL_CLASS, "val", least=1, detail="{counts}"),
    Rule(Cause.SMALL_CLASS, "test", least=1, detail="{counts}"),
]
SPLIT_RULES = [Rule(Cause.EMPTY_SPLIT, "images", least=1)]
OVERALL_RULES = [
    Rule(Cause.TOO_FEW_CLASSES, "classes", least=2, detail="only {names}"),
    Rule(Cause.MOSTLY_UNREADABLE, "readable_share", least=LEAST_READABLE_SHARE),
    Rule(Cause.IDS_AS_GROUPS, "ids_as_groups", most=0, detail="{ids_as_groups} groups"),
]


def check(folder: Path) -> list[Problem]:
    """Return every problem of a converted data set: those met while reading, and the suite's."""
    table, facts = manifest.read(folder)
    rows, met = table.drop_columns("masks").to_pandas(), read_problems(folder)
    suites = {
        "images": (tables.images(rows, facts), IMAGE_RULES),
        "classes": (tables.classes(rows, facts), CLASS_RULES),
        "splits": (tables.splits(rows), SPLIT_RULES),
        "overall": (tables.overall(rows, facts, met), OVERALL_RULES),
    }
    source = _data_source()
    found = [p for name, suite in suites.items() for p in _failures(source, name, *suite)]
    if any(problem.cause is Cause.SPLITS_LEAK for problem in met):  # It names those units already.
        found = [problem for problem in found if problem.cause is not Cause.UNIT_IN_TWO_SPLITS]
    return met + found


def _data_source() -> Any:
    os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig

    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    return context.data_sources.add_pandas("jcnn")


def _failures(source: Any, name: str, table: pd.DataFrame, rules: list[Rule]) -> Iterator[Problem]:
    """Yield a problem for each row that breaks a rule. The `subject` column names the rows."""
    from great_expectations import ExpectationSuite
    from great_expectations.expectations import ExpectColumnValuesToBeBetween

    expectations = [
        ExpectColumnValuesToBeBetween(column=r.column, min_value=r.least, max_value=r.most)
        for r in rules
    ]
    definition = source.add_dataframe_asset(name).add_batch_definition_whole_dataframe(name)
    numbers = table[[rule.column for rule in rules]].astype(float)
    outcome = definition.get_batch({"dataframe": numbers}).validate(
        ExpectationSuite(name, expectations), result_format="COMPLETE"
    )
    results = {one.expectation_config.kwargs["column"]: one.result for one in outcome.results}
    for rule in rules:
        for row in table.loc[results[rule.column]["unexpected_index_list"]].to_dict("records"):
            yield Problem(rule.cause, row["subject"], rule.detail.format(**row))
