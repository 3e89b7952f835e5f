"""The `jcnn` command. Each command imports what it needs when called, so help is instant."""

import typer

app = typer.Typer(
    help="Train image classifiers that look at the evidence, and prove that they do.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
