"""Show the problems, and either stop the run or record the warnings for the report."""

from pathlib import Path

from jcnn import files
from jcnn.errors import DataError
from jcnn.intake.problems import Problem, by_cause, describe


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
