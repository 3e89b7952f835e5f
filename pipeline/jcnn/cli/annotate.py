"""The drawing page."""

import typer

commands = typer.Typer()
