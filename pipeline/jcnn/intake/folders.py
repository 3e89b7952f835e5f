"""What the folders above an image say, once each has a role."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from jcnn.annotations.names import folded, split_named
from jcnn.config import ANY_LEVELS
from jcnn.errors import SettingsError, listed

Folder = tuple[str, ...]  # The names from the images' folder down.


def folder_of(image: str) -> Folder:
    return tuple(image.split("/")[:-1])


@dataclass(frozen=True)
class Layout:
    """For each folder that holds images, the role of each of its names."""

    roles: Mapping[Folder, Sequence[str]]

    def values(self, role: str) -> dict[Folder, str]:
        """Return the split, unit, label or group of each folder that has one."""
        found = {}
        for folder, roles in self.roles.items():
            names = [name for name, own in zip(folder, roles, strict=True) if own == role]
            if role == "split":
                names = list(filter(None, map(split_named, names)))[:1]
            elif role == "unit":  # Inner ones, such as study1, may be numbered anew in each.
                names = [folded(name) for name in names[:1]]
            if names:
                found[folder] = "_".join(names)
        spelling = {name.casefold(): name for name in sorted(set(found.values()))}
        return {folder: spelling[name.casefold()] for folder, name in found.items()}

    def lost_labels(self, files: Iterable[str]) -> set[str]:
        """Return the folders beside the class folders that hold these files and no image."""
        classes = {f[: own.index("label") + 1] for f, own in self.roles.items() if "label" in own}
        parents, known = {one[:-1] for one in classes}, {one[-1].casefold() for one in classes}
        folders = set(map(folder_of, files))
        names = {name for one in folders for at, name in enumerate(one) if one[:at] in parents}
        return {name for name in names if name.casefold() not in known and not split_named(name)}

    def levels(self) -> Iterator[tuple[int, str, list[str]]]:
        """Yield each depth, counted from 1, with its role and its names."""
        names = defaultdict(set)
        for folder, roles in self.roles.items():
            for depth, (name, role) in enumerate(zip(folder, roles, strict=True), start=1):
                names[depth, role].add(name)
        for (depth, role), own in sorted(names.items()):
            yield depth, role, sorted(own)


def as_stated(folders: Iterable[Folder], pattern: str) -> Layout:
    """Give the folders the roles in `data.folders`."""
    stated = pattern.split("/")
    layout = Layout({folder: _fit(stated, folder) for folder in folders})
    for role in sorted(set(stated) - {"ignore", ANY_LEVELS}):
        if not layout.values(role):
            hint = " A split's folder is named train, val or test." if role == "split" else ""
            raise SettingsError(
                f"data.folders is {pattern}, but no folder gives a {role}. The images lie in "
                f"{listed('/'.join(folder) or '.' for folder in layout.roles)}. "
                f"Name one role for each level below data.images.{hint}"
            )
    return layout


def _fit(stated: list[str], folder: Folder) -> list[str]:
    roles = list(stated)
    if "split" in roles and len(folder) < len(roles) and not any(map(split_named, folder)):
        roles.remove("split")  # As for cat/ beside test/cat/.
    if ANY_LEVELS in roles:
        place = roles.index(ANY_LEVELS)
        roles[place : place + 1] = ["ignore"] * (len(folder) - len(roles) + 1)
    return (roles + ["ignore"] * len(folder))[: len(folder)]
