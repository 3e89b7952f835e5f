"""Run the cells that a study still lacks, then write its results and log them."""

import time
from datetime import timedelta

import pandas as pd

from jcnn import files, layout
from jcnn.errors import JcnnError
from jcnn.plan import SecondLook
from jcnn.studies.cells import Cell, list_cells, spell
from jcnn.studies.definition import Study
from jcnn.studies.runners import run_cells


def describe(study: Study) -> list[str]:
    """Say what a run would do."""
    cells = list_cells(study)
    lines = [f"  {'done     ' if cell.finished else 'would run'}  {cell.name}" for cell in cells]
    return [*lines, _tally(study, cells)]


def run_study(study: Study) -> None:
    cells = list_cells(study)
    print(_tally(study, cells), flush=True)
    waiting, faults, started = _waiting(cells), {}, time.monotonic()
    for done, (cell, fault) in enumerate(run_cells(waiting, study.settings()), start=1):
        left = (time.monotonic() - started) / done * (len(waiting) - done)
        outcome = "FAILED" if fault else _headline(cell)
        tail = f"; {timedelta(seconds=round(left))} left" if done < len(waiting) else ""
        print(f"[{done}/{len(waiting)}] {cell.name}: {outcome}{tail}", flush=True)
        faults[cell.folder] = fault

    finished = [cell for cell in cells if cell.finished]
    failed = [f"{cell.name}: {faults[cell.folder]}" for cell in cells if not cell.finished]
    try:
        if finished:
            _conclude(study, finished, failed)
    except JcnnError as error:
        raise JcnnError("\n".join([str(error), *failed])) from None
    if failed:
        heading = f"{len(failed)} of {len(cells)} cells failed. The next call runs only these:"
        raise JcnnError("\n".join([heading, *failed]))


def _waiting(cells: list[Cell]) -> list[Cell]:
    return list({cell.folder: cell for cell in cells if not cell.finished}.values())


def _tally(study: Study, cells: list[Cell]) -> str:
    finished = sum(cell.finished for cell in cells)
    return f"{study.name}: {len(cells)} cells, {finished} done, {len(_waiting(cells))} to run."


def _headline(cell: Cell) -> str:
    accuracy = cell.figures().get("accuracy")
    return "done" if accuracy is None else f"accuracy {accuracy:.1%}"


def _conclude(study: Study, cells: list[Cell], failed: list[str]) -> None:
    from jcnn.report import study as report
    from jcnn.studies.tracking import log_study

    keys = list(cells[0].varied)
    table = pd.DataFrame(
        {key: _plain(value) for key, value in cell.varied.items()}
        | {"seed": cell.settings.seed}
        | cell.figures()
        for cell in cells
    )
    with files.atomic(study.results) as draft:
        findings = report.write_results(
            draft,
            report.Results(
                name=study.name,
                question=study.definition.question,
                table=table,
                keys=keys,
                variants=[cell.variant for cell in cells],
                folders=[cell.folder for cell in cells],
                overrides=study.overrides,
                constants=_constants(cells),
                failed=failed,
            ),
        )
    print(*findings, f"Results: {study.results / 'report.html'}", sep="\n", flush=True)
    log_study(study, cells, layout.home(), complete=not failed)


def _constants(cells: list[Cell]) -> list[str]:
    """Name the parts of guidance that every guided cell has, as they may do the work."""
    plans = [cell.plan.guided for cell in cells if cell.plan and cell.plan.guided.guidance]
    guidance = [plan.guidance for plan in plans if plan.guidance]
    parts = {
        "estimated masks (guidance.propagate)": [one.propagate for one in guidance],
        "swapped backgrounds (guidance.swap)": [one.swap for one in guidance],
        "the second look (model.recipe)": [isinstance(plan.look, SecondLook) for plan in plans],
    }
    return [name for name, has in parts.items() if has and all(has)]


def _plain(value: object) -> object:
    return value if isinstance(value, int | float) else spell(value)
