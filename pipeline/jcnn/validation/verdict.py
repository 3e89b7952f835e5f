"""Show the problems, and either stop the run or record the warnings for the report."""

import textwrap
from pathlib import Path

from jcnn import files
from jcnn.data.dataset import Dataset
from jcnn.data.selection import has_drawn_mask
from jcnn.errors import DataError
from jcnn.intake.problems import Problem, by_cause, describe
from jcnn.intake.splits import SPLITS


def summarise(dataset: Dataset) -> str:
    """Say in a line how the user's files were understood."""
    rows = dataset.manifest
    splits = ", ".join(f"{(rows['split'] == name).sum():,} {name}" for name in SPLITS)
    kind = "labels, several an image" if dataset.multilabel else "classes"
    names = textwrap.shorten(", ".join(dataset.classes), 80, placeholder=" ...")
    drawn = has_drawn_mask(dataset).sum()
    return (
        f"{len(rows):,} images ({splits}), {drawn:,} with a mask; "
        f"{len(dataset.classes)} {kind}: {names}"
    )


def conclude(problems: list[Problem], out: Path, page: Path) -> None:
    """Print the problems. Raise if one stops the run, and else write the warnings to `out`."""
    print(describe(problems) or "The data has no problems.", flush=True)
    if any(problem.cause.stops for problem in problems):
        raise DataError(f"Training on this data would be wrong. {page} lists the files.")
    print(f"{page} lists any affected files, and shows any masks on their images.")
    warnings = [
        {
            "cause": cause.text,
            "fix": cause.fix,
            "files": list(dict.fromkeys(p.subject for p in cases)),
        }
        for cause, cases in by_cause(problems).items()
    ]
    files.write_json(out, {"warnings": warnings})
