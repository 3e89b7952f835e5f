"""Keep a model in service."""

import typer

commands = typer.Typer()
