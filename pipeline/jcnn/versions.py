"""The versions of the libraries whose arithmetic decides a model's weights."""

from functools import cache
from importlib import metadata


@cache
def library_versions() -> dict[str, str]:
    """The build (`+cpu`, `+cu130`) is left out, so that a team's machines share their runs."""
    names = "torch", "torchvision", "timm"
    return {name: metadata.version(name).partition("+")[0] for name in names}
