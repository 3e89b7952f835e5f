"""Keep a model in service."""

from contextlib import chdir
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from jcnn.cli import options

commands = typer.Typer()
Project = Annotated[
    Path,
    typer.Option(metavar="DIR", exists=True, file_okay=False, help="The project's folder."),
]


class Scheduler(StrEnum):
    CRON = "cron"
    SYSTEMD = "systemd"
    GITHUB = "github"


@commands.command()
def retrain(
    project: Project = Path(),
    copy_data: Annotated[
        bool | None,
        typer.Option(
            "--copy-data/--no-copy-data",
            help="Copy the data that DVC does not track into its cache, ids and headers included, "
            "or copy it nowhere. By default, the copy stays on this machine.",
        ),
    ] = None,
) -> None:
    """Train on whatever is new, and put the model in service if it is no worse."""
    from jcnn.service.retrain import retrain

    print(retrain(_home(project), copy_data=copy_data))


@commands.command()
def schedule(
    scheduler: Annotated[Scheduler, typer.Argument()] = Scheduler.CRON,
    at: Annotated[
        datetime, typer.Option(formats=["%H:%M"], metavar="HH:MM", help="The time of day.")
    ] = "02:00",  # type: ignore[assignment]
    project: Project = Path(),
) -> None:
    """Print a cron line, systemd timer or GitHub Actions workflow that retrains every night."""
    from jcnn.service import schedule

    print(getattr(schedule, scheduler)(_home(project), at.time()), end="")


@commands.command()
def rollback(project: Project = Path()) -> None:
    """Put the previous champion back in service."""
    from jcnn.service.champion import roll_back

    print(roll_back(_home(project)))


@commands.command()
def promote(
    version: Annotated[int, typer.Argument(help="Its number in MLflow's registry.")],
    project: Project = Path(),
) -> None:
    """Make a version the champion, without a comparison."""
    from jcnn.service.champion import promote

    print(promote(_home(project), version))


@commands.command()
def prune(
    keep: Annotated[int, typer.Option(min=0, help="How many of the newest versions stay.")] = 5,
    cache: Annotated[
        bool,
        typer.Option("--cache", help="Also clear DVC's cache of all that is no longer in use."),
    ] = False,
    studies: Annotated[
        bool,
        typer.Option("--studies", help="Also delete the studies' models. Their results stay."),
    ] = False,
    project: Project = Path(),
) -> None:
    """Delete old runs' models and reports. The champion and the one before it stay."""
    from jcnn.service.prune import prune

    deleted = prune(_home(project), keep, cache=cache, studies=studies)
    numbers = [version.number for version in deleted]
    print(f"Deleted these versions: {', '.join(numbers)}." if numbers else "No version is old.")
    if studies:
        print("No study's cells are kept now.")


@commands.command()
def distill(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the small model.")],
    changes: options.Changes = None,
    project: Project = Path(),
) -> None:
    """Teach a small, fast network by the guided model, and compare the two."""
    from jcnn import device
    from jcnn.service.distill import distill

    device.keep_freed_memory()
    given, folder = options.located(changes), out.expanduser().resolve()
    with chdir(home := _home(project)):
        print(*distill(home, folder, given), f"Wrote {out}.", sep="\n")


@commands.command()
def export(
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write.")] = Path("model.onnx"),
    model: Annotated[str | None, typer.Option(metavar="DIR_OR_URI", help=options.MODEL)] = None,
) -> None:
    """Write a model as ONNX, and check the file with onnxruntime."""
    from jcnn.service.export import export_onnx
    from jcnn.tracking.models import open_model

    gap = export_onnx(open_model(model), out)
    print(f"Wrote {out}. In onnxruntime its probabilities lie within {gap:.1g} of PyTorch's.")


def _home(folder: Path) -> Path:
    from jcnn.project.lifecycle import find_project

    with chdir(folder):
        return find_project()
