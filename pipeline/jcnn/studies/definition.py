"""A study as its YAML file states it, and as one call asks for it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError

from jcnn import config, layout
from jcnn.config import Section, Settings
from jcnn.errors import SettingsError, suggest
from jcnn.tracking.receipts import Receipt

PRESETS_FILE = "presets"
NAME = re.compile(r"[A-Za-z0-9][\w-]*", re.ASCII)
Experiment = Literal["ace-digits", "ace-imagenet"]


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _dotted(value: Any) -> Any:
    return dict(config.flatten(value)) if isinstance(value, dict) else value or {}


Values = Annotated[list[Any], BeforeValidator(_listed), Field(min_length=1)]


class Definition(Section):
    """The keys of a study's file. docs/studies.md says what each means."""

    question: str = ""
    settings: Annotated[dict[str, Any], BeforeValidator(_dotted)] = Field({})
    vary: Annotated[dict[str, Values], BeforeValidator(_dotted)] = Field({})
    seeds: Annotated[list[int], BeforeValidator(_listed), Field(min_length=1)] | None = None
    scale_to_fit: bool = False
    robustness: bool = False
    experiment: Experiment | None = None


@dataclass(frozen=True, kw_only=True)
class Study:
    """A definition with the presets and changes of one call.

    Attributes:
        name: Of its results and its stage: the file's, with the presets' added.
        arguments: What `stages.study` needs to make this object again.
        overrides: What every cell changes in the project's settings.
    """

    name: str
    file: Path
    arguments: list[str]
    definition: Definition
    overrides: dict[str, Any]
    seeds: list[int]
    quick: bool

    def settings(self, changes: Mapping[str, Any] | None = None) -> Settings:
        values = {**self.overrides, **(changes or {})}
        if "train.epochs" in values:  # Or a project's train.steps would win over it.
            values.setdefault("train.steps", "auto")
        try:
            return config.load(layout.PARAMS, values)
        except SettingsError as error:
            cause = str(error).replace(f"{layout.PARAMS}: ", "")
            raise SettingsError(f"{self.file}: {cause}") from None

    @property
    def results(self) -> Path:
        return layout.STUDIES / "results" / self.name

    @property
    def needs_pets(self) -> bool:
        on_pets = self.settings().data.images.is_relative_to(layout.PETS)
        return on_pets or self.definition.experiment == "ace-imagenet"


def receipt_of(study: Study) -> Receipt:
    """Return the proof that the study is in the MLflow store."""
    return Receipt(f"studies/{study.name}", study.settings(), layout.home())


def available() -> dict[str, Path]:
    paths = sorted(path for path in layout.STUDIES.glob("*") if path.suffix in (".yaml", ".yml"))
    return {path.stem: path for path in paths if path.stem not in (PRESETS_FILE, "dvc")}


def read_definition(file: Path) -> Definition:
    try:
        return Definition.model_validate(config.read_mapping(file))
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        if fault["type"] != "extra_forbidden":
            raise SettingsError(f"{file}: {key}: {fault['msg']}.") from None
        known = list(Definition.model_fields)
        raise SettingsError(
            f"{file}: {key} is not a key of a study.{suggest(key, known)} "
            f"The keys are {', '.join(known)}; settings go under `settings` or `vary`."
        ) from None


def load_study(name: str, words: Sequence[str] = ()) -> Study:
    """Read the study in the working directory's project, and check every value that it sets.

    Args:
        words: Presets' names, and changes as KEY=VALUE. `seeds` may be changed too.
    """
    studies = available()
    name = Path(name).stem if name.endswith((".yaml", ".yml")) else name
    if name not in studies:
        raise SettingsError(
            f"There is no {layout.STUDIES / name}.yaml.{suggest(name, studies)} "
            f"The studies are: {', '.join(studies)}."
        )
    if not NAME.fullmatch(name):
        raise SettingsError(f"{studies[name]}: name it with letters, digits, - and _ alone.")
    definition = read_definition(studies[name])
    changes = dict(config.parse_change(word) for word in words if "=" in word)
    presets, preset_values = _presets([word for word in words if "=" not in word])
    vary = {k: _listed(changes.pop(k)) if k in changes else v for k, v in definition.vary.items()}

    quick = "quick" in presets
    own_seed = definition.settings.get("seed", config.load(layout.PARAMS).seed)
    seeds = vary.pop("seed", None) or definition.seeds or [own_seed]
    seeds = changes.pop("seeds", changes.pop("seed", seeds[:1] if quick else seeds))
    study = Study(
        name="-".join([name, *presets]),
        file=studies[name],
        arguments=[name, *presets, *(word for word in words if "=" in word)],
        definition=definition.model_copy(update={"vary": vary}),
        overrides={**preset_values, **definition.settings, **changes},
        seeds=_listed(seeds),
        quick=quick,
    )
    for key, values in {"seed": study.seeds, **vary}.items():
        for value in values:
            study.settings({key: value})
    return study


def _presets(asked: list[str]) -> tuple[list[str], dict[str, Any]]:
    """Return the presets in their file's order, and what they set. `a+b` holds if both do."""
    if not asked:
        return [], {}
    file = layout.STUDIES / f"{PRESETS_FILE}.yaml"
    entries = config.read_mapping(file)
    known = [name for name in map(str, entries) if NAME.fullmatch(name)]
    for name in asked:
        if name not in known:
            raise SettingsError(
                f"{file} has no preset {name}.{suggest(name, known)} It has: {', '.join(known)}."
            )
    values: dict[str, Any] = {}
    for names, settings in entries.items():
        if set(str(names).split("+")) <= set(asked):
            if not isinstance(settings, dict):
                raise SettingsError(
                    f"{file}: {names} holds no settings. Write `alpha: 1` below it."
                )
            values |= config.flatten(settings)
    return [name for name in known if name in asked], values
