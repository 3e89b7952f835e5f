"""Attribution maps for images."""

import typer

commands = typer.Typer()
