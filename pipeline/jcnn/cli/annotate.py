"""The drawing page."""

from contextlib import chdir
from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()

SAM = "facebook/sam2.1-hiera-tiny"


@commands.command()
def annotate(
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="On 127.0.0.1; 0 takes any free one.")
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Only write the ranking, for other tools.")
    ] = None,
    artefacts: Annotated[
        bool, typer.Option("--artefacts", help="Begin by marking a shortcut, not the object.")
    ] = False,
    unsure: Annotated[
        bool, typer.Option("--unsure", help="Begin with the least sure estimates.")
    ] = False,
    sam: Annotated[
        str, typer.Option(metavar="NAME_OR_DIR", help="The SAM 2 weights that clicks select by.")
    ] = SAM,
) -> None:
    """Draw masks on training images, in a local page."""
    from jcnn.annotate import launch
    from jcnn.project.lifecycle import find_project

    target = csv and csv.absolute()
    sam = str(Path(sam).resolve()) if Path(sam).is_dir() else sam
    with chdir(find_project()):  # Settings may name paths from there.
        session = launch.open_session()
        if target:
            print(f"Ranked {launch.write_ranking(session, target)} masks to draw in {csv}.")
        else:
            view = "#artefacts" if artefacts else "#unsure" if unsure else ""
            launch.serve(session, port, sam, view=view, browser=browser)
