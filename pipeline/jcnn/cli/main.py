"""The `jcnn` command. Each command imports what it needs when called, so help is instant."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from jcnn import __version__, layout
from jcnn.cli import annotate, audit, explain, options, scan, service, study
from jcnn.errors import DataError, exit_on_error
from jcnn.startup import spare_the_collector

app = typer.Typer(
    help="Train image classifiers that look at the evidence, and prove that they do.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (scan, audit, explain, study, annotate, service):
    app.add_typer(group.commands)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"jcnn {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Name the release.")
    ] = False,
) -> None:
    pass


def run() -> None:
    spare_the_collector()
    with exit_on_error():
        app()


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to make the project.")],
    images: Annotated[Path, options.IMAGES],
    annotations: options.Annotations = None,
    artefacts: options.Artefacts = None,
    labels: options.Labels = None,
    foreground: options.Foreground = "auto",
    changes: options.Changes = None,
) -> None:
    """Make a project for your own images. They are read in place and never changed."""
    from jcnn.project.lifecycle import create_project

    values = options.settings_for(images, annotations, labels, foreground, changes, artefacts)
    for remark in create_project(folder, values):
        print(remark)
    marked = values["data.annotations"] or values["data.artefacts"]
    first = "" if marked else "`jcnn annotate` to draw about ten masks, and then "
    print(f"Made a project in {folder}. Go there and run {first}`dvc repro`.")


@app.command()
def masks(
    annotations: Annotated[list[Path], typer.Argument(help="Annotation files or folders.")],
    images: Annotated[Path, options.IMAGES],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the masks.")],
    foreground: options.Foreground = "auto",
) -> None:
    """Turn annotations into black-and-white PNG masks, without a project."""
    from jcnn import config
    from jcnn.intake.export import write_masks

    chosen = config.load(overrides={"data.foreground": foreground}).data.foreground
    count, warnings = write_masks(annotations, images, out, chosen)
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
    print(f"Wrote {count} masks to {out}.")


@app.command()
def predict(
    paths: Annotated[list[Path], typer.Argument(help="Image files or folders.")],
    csv: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the answers.")],
    model: Annotated[str | None, typer.Option(metavar="DIR_OR_URI", help=options.MODEL)] = None,
    changes: options.MachineChanges = None,
) -> None:
    """Classify images."""
    from jcnn import cluster, device
    from jcnn.evaluation.predict import classify
    from jcnn.report.spreadsheet import write_csv
    from jcnn.tracking.models import open_model

    device.keep_freed_memory()
    settings = options.machine_settings(changes)
    cluster.use(settings)
    (chosen := device.choose_device(settings.train.device)).place(opened := open_model(model))
    faults: list[DataError] = []
    predictions = classify(opened, chosen, paths, faults.append)
    if count := len(predictions.names):
        write_csv(predictions.table(), csv)
        print(f"Wrote {count} answers to {csv}.", *predictions.remarks(), sep="\n")
    if faults or not count:
        raise DataError("\n".join(map(str, faults)) or "No images were found. Check the paths.")


@app.command()
def ui(
    port: Annotated[int, typer.Option(min=1, max=65535, help="On 127.0.0.1.")] = 5000,
    browser: Annotated[bool, typer.Option(help="Open the runs in a browser.")] = True,
) -> None:
    """Open the MLflow UI on the project's runs."""
    from jcnn import config
    from jcnn.project.lifecycle import find_project
    from jcnn.tracking.ui import serve

    home = find_project()
    serve(config.load(home / layout.PARAMS), home, port, browser=browser)


@app.command()
def upgrade() -> None:
    """Bring a project's stages up to this release, and keep its settings."""
    from jcnn.project.lifecycle import find_project, upgrade_project

    upgrade_project(find_project())
    print(f"Upgraded to {__version__}. `git diff` shows what changed; commit it.")
