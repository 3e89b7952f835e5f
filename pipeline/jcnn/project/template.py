"""Copy this release's stages, studies and settings into a project."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, CommentedMap, CommentedSeq, CommentToken, YAMLError
from ruamel.yaml.error import CommentMark

from jcnn import config, files, layout
from jcnn.errors import SettingsError

PIPELINE = "dvc.yaml"
AFTER_VALUE = 2  # Among the four comments that ruamel.yaml keeps for a key.


def copy_pipeline(folder: Path) -> None:
    """Replace the stages and dvc.yaml, less the demo, and add the studies that are missing."""
    template = layout.template()
    for module in (template / "stages").glob("*.py"):
        if module.stem != "demo":
            files.write_text(folder / "stages" / module.name, module.read_text("utf-8"))
    for study in (template / layout.STUDIES).glob("*.yaml"):
        if not (target := folder / layout.STUDIES / study.name).exists():  # Users edit these.
            files.write_text(target, study.read_text("utf-8"))
    pipeline = _load(template / PIPELINE)
    del pipeline["stages"]["demo"]
    _save(pipeline, folder / PIPELINE)


def write_params(path: Path, values: Mapping[str, Any]) -> None:
    """Write the commented defaults, with these values by dotted key."""
    _save(_template_with(values), path)


def complete_params(path: Path) -> None:
    """Add the settings that the file lacks, as DVC needs each one there. Its own text stays."""
    complete, own = _template_with(config.load(path).flat()), _load(path)
    if _add_missing(own, complete):
        _save(own, path)


def _template_with(values: Mapping[str, Any]) -> CommentedMap:
    params = _load(layout.template() / layout.PARAMS)
    for key, value in config.flatten(values):
        config.put(params, key, value)
    return params


def _add_missing(own: CommentedMap, complete: CommentedMap, *, is_top: bool = True) -> int:
    """Return how many entries were added, at any depth."""
    added = 0
    for name, value in complete.items():
        if name not in own:
            _append(own, name, value, remark=_comments(complete, name)[0])
            if is_top and isinstance(value, dict):
                own.yaml_set_comment_before_after_key(name, before="\n")
            added += 1
        elif isinstance(value, CommentedMap):
            added += _add_missing(own[name], value, is_top=False)
    return added


def _append(section: CommentedMap, name: str, value: Any, remark: str) -> None:
    """Add an entry above the lines that end the section, since those introduce the next one."""
    below = _swap_ending(section, "")
    if isinstance(value, list):  # On one line, so that the ending can follow it.
        (value := CommentedSeq(value)).fa.set_flow_style()
    section[name] = value
    section.fa.set_block_style()
    _put_comments(section, name, remark, "")
    _swap_ending(section, below)


def _swap_ending(section: CommentedMap, lines: str) -> str:
    """Replace the blank and comment lines that end a section, and return the old ones."""
    last = next(reversed(section), None)
    if last is None or (isinstance(section[last], list) and not section[last].fa.flow_style()):
        return ""  # The lines below a list of several lines lie inside it.
    if isinstance(section[last], CommentedMap):
        return _swap_ending(section[last], lines)
    beside, below = _comments(section, last)
    _put_comments(section, last, beside, lines)
    return below


def _comments(section: CommentedMap, name: str) -> tuple[str, str]:
    """Return the comment beside an entry, and the blank and comment lines below it."""
    token = section.ca.items.get(name, [None] * 4)[AFTER_VALUE]
    beside, _, below = (token.value if token else "").partition("\n")
    return beside, below


def _put_comments(section: CommentedMap, name: str, beside: str, below: str) -> None:
    token = CommentToken(f"{beside}\n{below}", CommentMark(0)) if beside or below else None
    section.ca.items.setdefault(name, [None] * 4)[AFTER_VALUE] = token


def _load(path: Path) -> CommentedMap:
    try:
        return _yaml().load(path)
    except YAMLError as error:
        raise SettingsError(f"{path} is not valid YAML. Correct this place:\n{error}") from None


def _save(document: CommentedMap, path: Path) -> None:
    _yaml().dump(document, text := io.StringIO())
    files.write_text(path, text.getvalue())


def _yaml() -> YAML:
    yaml = YAML()  # Unlike PyYAML, it keeps the comments.
    yaml.indent(sequence=4, offset=2)
    yaml.width = 4096
    yaml.preserve_quotes = True
    yaml.representer.add_representer(type(None), _spell_null)
    return yaml


def _spell_null(representer: Any, _: None) -> Any:
    return representer.represent_scalar("tag:yaml.org,2002:null", "null")
