"""Typed settings. Their defaults and meanings live in params.yaml alone."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from jcnn import layout
from jcnn.errors import SettingsError, suggest

Method = Literal["jcnn-c", "jcnn-f", "gain", "cnn"]
MaskKind = Literal["exact", "coarse", "box", "part", "elsewhere"]
Recipe = Literal["two-looks", "patches", "fine-tune"]
FolderRole = Literal["label", "split", "unit", "group", "ignore"]
Auto = Literal["auto"]
ANY_LEVELS = "..."  # In data.folders, any number of levels without a role.
MAX_SIDE = 4096


def _as_list(value: Any) -> Any:
    """Accept `1`, `1,3` and `[1, 3]` alike, as people type all three."""
    if value in ("auto", None) or isinstance(value, list):
        return value
    return [part.strip() for part in str(value).split(",")]


def _as_paths(value: Any) -> Any:
    return [] if value is None else [value] if isinstance(value, str) else value


def _as_columns(value: Any) -> Any:
    """Unlike `_as_list`, keep a comma, which a column's name may hold."""
    return value if value == "auto" or isinstance(value, list) else [] if value is None else [value]


def _check_folders(value: str) -> str:
    roles, known = value.strip("/").lower().split("/"), (*get_args(FolderRole), ANY_LEVELS)
    if value != "auto" and (not set(roles) <= set(known) or roles.count(ANY_LEVELS) > 1):
        raise ValueError(
            f"auto, or a role for each level, as in unit/label. The roles are "
            f"{', '.join(known[:-1])} and, once, {ANY_LEVELS} for any number of levels"
        )
    return "/".join(roles)


def _check_model_name(value: str) -> str:
    if re.search(r"[/:@?#]", value) or value in (".", ".."):
        raise ValueError("a name that fits in models:/NAME@champion, without / : @ ? or #")
    return value


def _not_yes_or_no(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("a number")
    return value


Number = BeforeValidator(_not_yes_or_no)
Names = Annotated[Auto | list[str], BeforeValidator(_as_list)]
Location = Annotated[Path, AfterValidator(Path.expanduser)]
Count = Annotated[int, Number, Field(gt=0)]
Side = Annotated[int, Number, Field(ge=16, le=MAX_SIDE)]
Share = Annotated[float, Number, Field(gt=0, lt=1)]
Name = Annotated[str, Field(min_length=1)]
Columns = Annotated[Auto | list[Name], BeforeValidator(_as_columns)]
StoredName = Annotated[Name, Field(max_length=256)]  # The most that MLflow's tables hold.


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )


class ColumnSettings(Section):
    image: Name
    label: Columns
    split: Name | None
    unit: Columns
    group: Name | None


class DataSettings(Section):
    images: Location
    annotations: Annotated[list[Location], BeforeValidator(_as_paths)]
    artefacts: Annotated[list[Location], BeforeValidator(_as_paths)]
    external: Annotated[list[Location], BeforeValidator(_as_paths)]
    labels: Location | list[Location] | None
    columns: ColumnSettings
    folders: Annotated[str, AfterValidator(_check_folders)]
    label_separator: Name | None
    uncertain: Literal["auto", "leave-out", "present", "absent"]
    near_copies: bool
    foreground: Names
    artefact_foreground: Names
    no_evidence: Names
    size: Auto | Side | tuple[Side, Side]
    val_share: Share
    test_share: Share
    train_size: Annotated[int, Number, Field(ge=2)] | None
    mask_count: Annotated[int, Number, Field(ge=0)] | None
    mask_classes: Annotated[list[str], BeforeValidator(_as_list)] | None
    mask_kind: MaskKind

    @property
    def labels_files(self) -> list[Path]:
        return [self.labels] if isinstance(self.labels, Path) else self.labels or []

    @model_validator(mode="after")
    def leave_images_for_training(self) -> Self:
        if self.val_share + self.test_share >= 1:
            raise ValueError("val_share and test_share must add up to less than 1")
        return self


class ModelSettings(Section):
    recipe: Auto | Recipe
    backbone: Name
    mask_backbone: Name
    pretrained: bool

    @property
    def from_folder(self) -> bool:
        return Path(self.backbone).expanduser().is_dir()

    @property
    def has_weights(self) -> bool:
        """Whether the backbone starts from trained weights. jcnn's own networks never do."""
        own = self.backbone == "small" or self.backbone.startswith("paper-")
        return not own and (self.pretrained or self.from_folder)


class GuidanceSettings(Section):
    propagate: bool
    swap: bool
    loss: Literal["equations", "authors"]


class TrainSettings(Section):
    epochs: Auto | Count
    steps: Auto | Count
    batch_size: Auto | Annotated[int, Number, Field(ge=2)]
    learning_rate: Auto | Annotated[float, Number, Field(gt=0)]
    balance: bool
    balance_groups: bool
    mirror: bool
    recall: Annotated[float, Number, Field(gt=0, le=1)] | None
    device: Literal["auto", "cuda", "mps", "cpu"]
    processes: Count


class CardSettings(Section):
    intended_use: Name | None
    credit: Name | None


class TrackingSettings(Section):
    server: Name | None
    experiment: StoredName
    model: Annotated[StoredName, AfterValidator(_check_model_name)]


class PromotionSettings(Section):
    margin: Share


class StudySettings(Section):
    workers: Auto | Count
    ray: Name | None
    pets: Name
    mnist: Location


class Settings(Section):
    method: Method
    alpha: Annotated[float, Number, Field(ge=0)]
    seed: Annotated[int, Number, Field(ge=0, lt=2**32)]
    data: DataSettings
    model: ModelSettings
    guidance: GuidanceSettings
    train: TrainSettings
    card: CardSettings
    tracking: TrackingSettings
    promotion: PromotionSettings
    study: StudySettings

    def flat(self) -> dict[str, Any]:
        """Return each setting under its dotted key, such as `data.mask_count`."""
        return dict(flatten(self.model_dump(mode="json")))


def load(path: Path | None = None, overrides: Mapping[str, Any] | None = None) -> Settings:
    """Read and check settings.

    Args:
        path: A project's params.yaml. What it leaves out takes the default.
        overrides: Values by dotted key, which win over the file's.
    """
    values = _read(layout.template() / layout.PARAMS)
    known = list(values)
    given = {**(_read(path) if path else {}), **dict(flatten(overrides or {}))}
    source = f"{path}: " if path else ""
    if unknown := [key for key in given if key not in known]:
        lines = [f"{source}{key} is not a setting.{_nearest(key, known)}" for key in unknown]
        raise SettingsError("\n".join(lines))
    for key, value in given.items():
        is_auto = values[key] == "auto" and str(value).strip().lower() == "auto"
        values[key] = "auto" if is_auto else value
    try:
        return Settings.model_validate(_nest(values))
    except ValidationError as error:
        raise SettingsError("\n".join(source + line for line in _explain(error, values))) from None


class _Loader(yaml.SafeLoader):
    """Reads `yes` and `no` as text, as DVC does: they are common names for classes."""

    def construct_yaml_bool(self, node: Any) -> Any:
        return {"true": True, "false": False}.get(node.value.lower(), node.value)


_Loader.add_constructor("tag:yaml.org,2002:bool", _Loader.construct_yaml_bool)


def parse_yaml(text: str | bytes, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        raise SettingsError(f"{source} is not valid YAML. Correct this place:\n{error}") from None


def parse_change(change: str) -> tuple[str, Any]:
    key, equals, value = change.partition("=")
    if not equals:
        raise SettingsError(f"--set {change} has no value. Write it as in --set alpha=1.5.")
    return key.strip(), parse_yaml(value, f"--set {change}")


def read_mapping(path: Path) -> dict[str, Any]:
    tree = parse_yaml(path.read_bytes(), str(path))
    if not isinstance(tree, dict):
        raise SettingsError(f"{path} holds no settings. Write each on a line, as `name: value`.")
    return tree


def _read(path: Path) -> dict[str, Any]:
    return dict(flatten(read_mapping(path)))


def flatten(tree: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from ((f"{name}.{key}", inner) for key, inner in flatten(value))
        else:
            yield str(name), value


def put(tree: dict[str, Any], key: str, value: Any) -> None:
    """Set a value in nested sections, by its dotted key."""
    *sections, name = key.split(".")
    for section in sections:
        tree = tree.setdefault(section, {})
    tree[name] = value


def _nest(values: Mapping[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in values.items():
        put(tree, key, value)
    return tree


def _nearest(key: str, known: list[str]) -> str:
    """Offer the same name in another section before one that is merely spelled alike."""
    name = key.rpartition(".")[2]
    if inside := [other for other in known if other.startswith(f"{key}.")]:
        return f" It is a section, with settings such as {inside[0]}."
    return suggest(key, [other for other in known if other.rpartition(".")[2] == name] or known)


def _explain(error: ValidationError, values: Mapping[str, Any]) -> Iterator[str]:
    """Yield one line a setting, where pydantic has one for each member of a union."""
    causes: dict[str, list[str]] = {}
    for fault in error.errors():
        place = ".".join(map(str, fault["loc"]))
        key = next((key for key in values if f"{place}.".startswith(f"{key}.")), place)
        cause = fault["msg"].removeprefix("Input should be ").removeprefix("Value error, ")
        causes.setdefault(key, []).append(cause)
    for key, wanted in causes.items():
        if key in values:
            choices = re.findall(r"'([\w-]+)'", " ".join(wanted))
            should = ", or ".join(dict.fromkeys(wanted))
            nearest = suggest(str(values[key]), choices)
            yield f"{key} is {values[key]!r}, but should be {should}.{nearest}"
        else:
            yield f"{key}: {wanted[0]}."
