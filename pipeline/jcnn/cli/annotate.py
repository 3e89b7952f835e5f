"""The drawing page."""

from contextlib import chdir
from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def annotate(
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="On 127.0.0.1; 0 takes any free one.")
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Only write the ranking, for other tools.")
    ] = None,
) -> None:
    """Draw masks on training images, in a local page."""
    from jcnn.annotate import launch
    from jcnn.project.lifecycle import find_project

    target = csv and csv.absolute()
    with chdir(find_project()):  # Settings may name paths from there.
        session = launch.open_session()
        if target:
            print(f"Ranked {launch.write_ranking(session, target)} masks to draw in {csv}.")
        else:
            launch.serve(session, port, browser=browser)
