"""Run studies."""

import os
from typing import Annotated

import typer

from jcnn.cli import options

commands = typer.Typer()


@commands.command()
def study(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="Files in studies/. Without one, list them."),
    ] = None,
    presets: Annotated[
        list[str] | None,
        typer.Option("--preset", metavar="NAME", help="Apply an entry of studies/presets.yaml."),
    ] = None,
    paper: Annotated[bool, typer.Option("--paper", help="The paper's method and network.")] = False,
    quick: Annotated[bool, typer.Option("--quick", help="One seed, at a size for a CPU.")] = False,
    changes: options.Changes = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would run.")] = False,
) -> None:
    """Run a set of experiments, such as the grid of data sizes and mask counts."""
    from jcnn.config import parse_change
    from jcnn.project.lifecycle import find_project
    from jcnn.studies import definition, stage

    os.chdir(find_project())
    if not names:
        for name, file in definition.available().items():
            print(f"{name:14}{definition.read_definition(file).question}")
    for change in changes or []:
        parse_change(change)  # Without its "=", it would pass for a preset below.
    words = [*(presets or []), *["paper"] * paper, *["quick"] * quick, *(changes or [])]
    for chosen in [definition.load_study(name, words) for name in names or []]:
        if dry_run:
            print(*stage.preview(chosen), sep="\n")
        else:
            stage.reproduce(chosen)
            print(f"{chosen.name} is up to date: {chosen.results.resolve() / 'report.html'}")
