"""Look for shortcuts in a folder of images."""

from pathlib import Path
from typing import Annotated

import typer

from jcnn.cli import options

commands = typer.Typer()


@commands.command()
def scan(
    images: Annotated[Path, options.IMAGES],
    labels: options.Labels = None,
    changes: options.Changes = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a page that shows each finding.")
    ] = None,
    json: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the findings and their images.")
    ] = None,
) -> None:
    """Find what tells the class but is not the object. It needs no project, model or mask."""
    from jcnn import config

    settings = config.load(overrides=options.settings_for(images, None, labels, "auto", changes))
    for target in filter(None, (report, json)):
        options.check_target(target, settings.data.labels_files)

    from jcnn import device, files
    from jcnn.intake.account import as_text
    from jcnn.report import scan as page
    from jcnn.shortcuts.scan import sources

    device.keep_freed_memory()
    with sources.converted(settings) as (dataset, account):
        print(as_text(account), end="\n\n", flush=True)
        result = sources.scan_dataset(settings, dataset)
        print(*page.lines(result), sep="\n")
        if json:
            files.write_json(json, result.figures(dataset))
        if report:
            files.write_text(report, page.render(result, dataset, account))
            print(f"\nWrote {report}.")
        elif result.findings:
            print("\nTo see the findings in pictures, add --report scan.html.")
