"""Run studies."""

import typer

commands = typer.Typer()
