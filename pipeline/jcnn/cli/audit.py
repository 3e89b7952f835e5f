"""Test any model for shortcuts."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jcnn import layout
from jcnn.cli import options
from jcnn.errors import SettingsError

if TYPE_CHECKING:
    from jcnn.evaluation.model_audit import ModelAudit

commands = typer.Typer()

EXIT_STATUS = {False: 0, True: 3, None: 4}


@commands.command()
def audit(
    context: typer.Context,
    model: Annotated[str | None, typer.Argument(metavar="[MODEL]", help=options.ANY_MODEL)] = None,
    images: Annotated[Path | None, options.IMAGES] = None,
    annotations: options.Annotations = None,
    artefacts: options.Artefacts = None,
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
    if images is None and (annotations or artefacts or labels or changes or foreground != "auto"):
        raise SettingsError(
            "--annotations, --artefacts, --labels, --foreground and --set describe other data than "
            "the project's. Name its folder with --images, or leave them out."
        )
    from jcnn import config, device
    from jcnn.evaluation import model_audit
    from jcnn.intake.account import as_text
    from jcnn.project.lifecycle import find_project
    from jcnn.shortcuts.scan.sources import converted

    for target in filter(None, (report, json)):
        options.check_target(target, [table.resolve() for table in labels or []])
        _spare_inputs(
            target,
            [Path(model or layout.GUIDED).expanduser(), *(annotations or []), *(artefacts or [])],
        )
    device.keep_freed_memory()
    opened = options.any_model(model, context.params)
    if images is None:
        home = find_project()
        result = model_audit.on_project(opened, home, config.load(home / layout.PARAMS))
        _publish(result, report, json)
    else:
        values = options.settings_for(images, annotations, labels, foreground, changes, artefacts)
        with converted(settings := config.load(overrides=values)) as (dataset, account):
            print(as_text(account), end="\n\n", flush=True)
            result = model_audit.on_folders(opened, settings, dataset)
            _publish(result, report, json)
    if check:
        raise typer.Exit(EXIT_STATUS[result.uses_shortcut])


def _spare_inputs(target: Path, inputs: list[Path]) -> None:
    own = [path for one in inputs for path in (one, one / "config.json", one / layout.MODEL_SPEC)]
    if target.exists() and any(path.exists() and path.samefile(target) for path in own):
        raise SettingsError(f"{target} is read by the audit. Name another file to write.")


def _publish(result: "ModelAudit", report: Path | None, json: Path | None) -> None:
    from jcnn import files
    from jcnn.report import audit_page

    print(*audit_page.lines(result), sep="\n")
    if json:
        files.write_json(json, result.figures())
    if report:
        files.write_text(report, audit_page.render(result))
        print(f"\nWrote {report}.")
