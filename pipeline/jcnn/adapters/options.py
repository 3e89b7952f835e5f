"""What a user can say about a model whose files do not."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, TypedDict

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from jcnn.adapters.model import Scores
from jcnn.adapters.preprocessing import Channels, Resize
from jcnn.annotations.reading import parsing, read_text
from jcnn.config import Side
from jcnn.errors import SettingsError


class ModelOptions(TypedDict, total=False):
    """None leaves a value to the model's files. Text is read as on the command line.

    Attributes:
        classes: In the order of the outputs, or a text file with one a line.
        size: A side, (height, width), or text as in "320x240", which gives the width first.

    The others are the fields of `Preprocessing`, and whether the model gives logits.
    """

    classes: Sequence[str] | str | Path | None
    size: int | tuple[int, int] | str | None
    resize: str | None
    crop: float | None
    channels: str | None
    white: float | None
    mean: float | Sequence[float] | str | None
    std: float | Sequence[float] | str | None
    output: str | None


def _classes(value: Any) -> Any:
    if not isinstance(value, str | Path):
        return list(value)
    if "," in str(value) or not Path(value).is_file():
        return [name.strip() for name in str(value).split(",")]
    with parsing(Path(value)):
        return [line.strip() for line in read_text(Path(value)).splitlines() if line.strip()]


def _size(value: Any) -> Any:
    sides = value.lower().split("x")[::-1] if isinstance(value, str) else value
    sides = [sides] if isinstance(sides, int) else list(sides)
    return sides * 2 if len(sides) == 1 else sides


def _numbers(value: Any) -> Any:
    numbers = value.split(",") if isinstance(value, str) else value
    numbers = [numbers] if isinstance(numbers, int | float) else list(numbers)
    if len(numbers) not in (1, 3):
        raise ValueError("Give one number, or three as in 0.485,0.456,0.406")
    return numbers


Positive = Annotated[float, Field(gt=0)]


class _Checked(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    classes: Annotated[list[str] | None, BeforeValidator(_classes)] = None
    size: Annotated[tuple[Side, Side] | None, BeforeValidator(_size)] = None
    resize: Resize | None = None
    crop: Annotated[float, Field(gt=0.1, le=1)] | None = None
    channels: Channels | None = None
    white: Positive | None = None
    mean: Annotated[tuple[float, ...] | None, BeforeValidator(_numbers)] = None
    std: Annotated[tuple[Positive, ...] | None, BeforeValidator(_numbers)] = None
    output: Scores | None = None


def checked(options: ModelOptions) -> dict[str, Any]:
    """Return the options that are set, parsed."""
    given = {name: value for name, value in options.items() if value is not None}
    try:
        values = _Checked.model_validate(given).model_dump(exclude_none=True)
    except ValidationError as error:
        fault = error.errors()[0]
        name, cause = str(fault["loc"][0]), fault["msg"].removeprefix("Value error, ")
        raise SettingsError(f"--{name} cannot be {given[name]}. {cause}.") from None
    if "resize" in values:  # The files' share goes with the files' way of resizing.
        values.setdefault("crop", 1.0)
    if max(*values.get("mean", [0]), *values.get("std", [0])) > 2:
        values.setdefault("white", 255.0)
    return values
