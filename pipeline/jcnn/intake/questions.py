"""Stop and ask, where two readings of the user's files would give different models."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence

from jcnn.config import parse_yaml
from jcnn.errors import DataError

MOST_READINGS = 12


class Question(DataError):
    """A doubt, with the setting that settles it for each reading.

    Args:
        readings: What each one means, under its `setting`.
    """

    def __init__(self, doubt: str, readings: Mapping[str, str] | None = None) -> None:
        options = {f"--set {shlex.quote(one)}": text for one, text in (readings or {}).items()}
        lines = [f"  {text}:\n      {option}" for option, text in options.items()]
        choose = "Add the right setting to the command, or in a project write it in params.yaml."
        super().__init__("\n".join([doubt, choose, *lines[:MOST_READINGS]] if lines else [doubt]))


def setting(key: str, value: str | Sequence[str] | None) -> str:
    """Return `key=value`, as `--set` reads it."""
    if not isinstance(value, str):
        return f"{key}={json.dumps(value, ensure_ascii=False)}"
    is_plain = re.fullmatch(r"[\w./][\w./ -]*", value) and parse_yaml(value, key) == value
    return f"{key}={value if is_plain else json.dumps(value, ensure_ascii=False)}"
