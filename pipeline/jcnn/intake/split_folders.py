"""Tell the folders of splits, and mere containers, from classes that have such a name."""

from collections import defaultdict
from collections.abc import Collection

from jcnn.annotations.names import folded, plain, split_named
from jcnn.intake.folders import Folder

CONTAINERS = {"images", "image", "img", "imgs", "jpegimages", "data"}


def find(folders: Collection[Folder], classes: Collection[str]) -> dict[Folder, str]:
    """Return `split` or `ignore` for each such folder, at any depth.

    Args:
        classes: Those that a labels file gives, if one does.
    """
    children: dict[Folder, set[str]] = defaultdict(set)
    for folder in folders:
        for depth, name in enumerate(folder):
            children[folder[:depth]].add(name)
    known = set(map(folded, classes))
    roles: dict[Folder, str] = {}
    for parent in sorted(children, key=len):
        inside = {name: children.get((*parent, name), set()) for name in children[parent]}
        above = (
            name for depth, name in enumerate(parent, 1) if roles.get(parent[:depth]) == "split"
        )
        found = _among_siblings(inside, next(filter(None, map(split_named, above)), None), known)
        roles |= {(*parent, name): role for name, role in found.items()}
    return roles


def _among_siblings(
    inside: dict[str, set[str]], above: str | None, known: set[str]
) -> dict[str, str]:
    """Judge one parent's folders, given each one's subfolders and the split that they lie in."""
    splits = {name for name in inside if split_named(name)}
    containers = {name for name in inside if plain(name) in CONTAINERS}
    others = inside.keys() - splits - containers
    if above and (others or not all(inside[name] or split_named(name) == above for name in splits)):
        splits, others = set(), others | splits  # As in train/train/ beside train/bus/.
    below = {folded(child) for name in splits | containers for child in inside[name]}
    others_are_classes = not below.isdisjoint(map(folded, others))  # As cat/ beside test/cat/.
    if known:
        splits = {name for name in splits if not others or folded(name) not in known}
    elif others and not others_are_classes:
        several = len(set(map(split_named, splits))) > 1 and bool(below or len(others) < 2)
        if not several and (len(below) < 2 or any(inside[name] for name in others)):
            return {}
        # Beside train/cat/, a folder such as extra/ is another part of the data, and no class.
        splits |= others if below and splits else set()
    return dict.fromkeys(containers, "ignore") | dict.fromkeys(splits, "split")
