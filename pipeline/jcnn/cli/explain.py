"""Attribution maps for images."""

import re
from pathlib import Path
from typing import Annotated

import typer

from jcnn.cli import options
from jcnn.errors import SettingsError
from jcnn.explain import METHODS

commands = typer.Typer()

REGIONS = "For ace, a-ace and lime: superpixels[:COUNT], grid[:COUNT], pixels, or a mask file."
ESTIMATOR = "For ace and a-ace: monte-carlo, taylor or gradient."


@commands.command()
def explain(
    context: typer.Context,
    images: Annotated[list[Path], typer.Argument(help="Image files or folders.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the maps.")],
    method: Annotated[str, typer.Option(metavar="NAME", help=", ".join(METHODS))] = "a-ace",
    model: Annotated[str | None, typer.Option(metavar="PATH", help=options.ANY_MODEL)] = None,
    target: Annotated[
        str | None,
        typer.Option(
            "--class", metavar="NAME", help="The class to explain. By default, the answer."
        ),
    ] = None,
    versus: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A class to tell it from. By default, all others."),
    ] = None,
    regions: Annotated[str, typer.Option(metavar="KIND", help=REGIONS)] = "superpixels",
    estimator: Annotated[str, typer.Option(metavar="NAME", help=ESTIMATOR)] = "auto",
    greys: Annotated[
        int | None,
        typer.Option(min=2, max=256, help="For ace and a-ace: sweep so many greys, not colours."),
    ] = None,
    curves: Annotated[
        bool, typer.Option("--curves", help="Also plot the strongest regions' ACE curves.")
    ] = False,
    at: Annotated[
        list[str] | None,
        typer.Option(metavar="X,Y", help="Plot the curve of the region at this pixel. Repeatable."),
    ] = None,
    over_data: Annotated[
        bool, typer.Option("--over-data", help="Make one map, over the images' distribution.")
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
    """Map what a model's answer rests on, as an overlay .png and a raw .npy for each image."""
    from jcnn import device
    from jcnn.report.explanations import Explainer

    device.keep_freed_memory()
    opened = options.any_model(model, context.params)
    if not opened.is_jcnn:
        print(*opened.description(), sep="\n", flush=True)
    explainer = Explainer(
        model=opened,
        method=method,
        out=out,
        target=target,
        versus=versus,
        regions=regions,
        estimator=estimator,
        greys=greys,
        curves=curves,
        points=[_parse_point(point) for point in at or []],
    )
    for line in [explainer.over_data(images)] if over_data else explainer.each(images):
        print(line, flush=True)


def _parse_point(point: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"(\d+), *(\d+)", point)):
        raise SettingsError(f"--at {point} is no pixel. Write it as in --at 40,120.")
    return int(found[1]), int(found[2])
