"""Test any model for shortcuts."""

from pathlib import Path
from typing import Annotated

import typer

from jcnn.cli import options
from jcnn.errors import SettingsError

commands = typer.Typer()

EXIT_STATUS = {False: 0, True: 3, None: 4}


@commands.command()
def audit(
    context: typer.Context,
    model: Annotated[str | None, typer.Argument(metavar="[MODEL]", help=options.ANY_MODEL)] = None,
    images: Annotated[Path | None, options.IMAGES] = None,
    annotations: options.Annotations = None,
    labels: options.Labels = None,
    foreground: options.Foreground = "auto",
    changes: options.Changes = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Also write an HTML page.")
    ] = None,
    json: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Also save the figures.")
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Exit with 3 for a shortcut, and 4 if undecided.")
    ] = False,
    classes: options.Classes = None,
    size: options.Size = None,
    resize: options.Resize = None,
    crop: options.Crop = None,
    channels: options.Channels = None,
    white: options.White = None,
    mean: options.Mean = None,
    std: options.Std = None,
    output: options.Output = None,
) -> None:
    """Test a model for shortcuts, on a folder of images or the project's held-out ones."""
    if images is None and (annotations or labels or changes or foreground != "auto"):
        raise SettingsError(
            "--annotations, --labels, --foreground and --set describe other data than the "
            "project's. Name its folder with --images, or leave them out."
        )
    from jcnn import config, device, files
    from jcnn.evaluation import model_audit
    from jcnn.project.lifecycle import find_project
    from jcnn.report import audit_page

    device.keep_freed_memory()
    opened = options.any_model(model, context.params)
    if images is None:
        result = model_audit.on_project(opened, find_project())
    else:
        values = options.settings_for(images, annotations, labels, foreground, changes)
        result = model_audit.on_folders(opened, config.load(overrides=values))
    print(*audit_page.lines(result), sep="\n")
    if json:
        files.write_json(json, result.figures())
    if report:
        files.write_text(report, audit_page.render(result))
    if check:
        raise typer.Exit(EXIT_STATUS[result.uses_shortcut])
