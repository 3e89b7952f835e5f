"""The manifest as the suite sees it: by image, by class, by split and as a whole."""

import pandas as pd

from jcnn.data.manifest import Facts
from jcnn.intake.problems import Cause, Problem
from jcnn.intake.splits import SPLITS


def images(rows: pd.DataFrame, facts: Facts) -> pd.DataFrame:
    used = rows["left_out"].isna()
    share = rows["mask_share"].where(used)
    area = (share * rows["height"] * rows["width"]).round()
    bare = set(facts.no_evidence)
    has_no_evidence = rows["labels"].map(lambda own: own is not None and set(own) <= bare)
    return pd.DataFrame(
        {
            "subject": rows["image"],
            "split": rows["split"],
            "labelled": rows["left_out"] != Cause.NO_LABEL.name,
            "needed_mask_area": area.mask(has_no_evidence),
            "unwanted_mask_area": area.where(has_no_evidence),
            "mask_share": share,
            "splits_of_unit": rows[used].groupby("unit")["split"].transform("nunique"),
        }
    )


def classes(rows: pd.DataFrame, facts: Facts) -> pd.DataFrame:
    pairs = _used(rows)[["labels", "split"]].explode("labels", ignore_index=True)
    counts = pd.crosstab(pairs["labels"], pairs["split"])
    table = counts.reindex(index=facts.classes, columns=SPLITS, fill_value=0)
    spelled = [
        ", ".join(f"{n} in {split}" for split, n in row.items()) for _, row in table.iterrows()
    ]
    return table.assign(subject=facts.classes, counts=spelled).reset_index(drop=True)


def splits(rows: pd.DataFrame) -> pd.DataFrame:
    counts = _used(rows)["split"].value_counts()
    return pd.DataFrame({"subject": SPLITS, "images": [counts.get(name, 0) for name in SPLITS]})


def overall(rows: pd.DataFrame, facts: Facts, problems: list[Problem]) -> pd.DataFrame:
    unreadable = {p.subject for p in problems if p.cause is Cause.UNREADABLE_IMAGE}
    row = {
        "subject": "the data set",
        "classes": len(facts.classes),
        "names": ", ".join(facts.classes),
        "readable_share": 1 - len(unreadable) / len(unreadable.union(rows["file"])),
        "ids_as_groups": facts.withheld_groups,
    }
    return pd.DataFrame([row])


def _used(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["left_out"].isna()]
