"""Find the image that an annotation or a row names, despite stale paths, suffixes and case."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from jcnn.annotations.names import folded, split_named
from jcnn.annotations.reading import stem

# Label Studio's hashes for an upload and for a file from storage. A date is part of the name.
_UPLOAD_PREFIX = re.compile(r"(?!(19|20)\d\d[01]\d[0-3]\d)[0-9a-f]{8}(-|__)")
_EXPORT_SUFFIX = re.compile(r"_[a-z]{3,4}\.rf\.[0-9a-z]+$")  # Roboflow's.
_ROLE = re.compile(
    r"(?<![a-z])(masks?|seg(mentation)?|labels?|gt|ann(otation)?|img|image|volume|leftimg8bit)"
    r"(?![a-z])|_0000$"
)
_LAST_WORDS = re.compile(r"[-_. ]+(?=[^\W\d_])")


class ImageIndex:
    """The images below a folder, by the names under which other files may know them."""

    def __init__(self, folder: Path, names: Iterable[str]) -> None:
        self._folder = os.path.abspath(folder).replace("\\", "/")  # noqa: PTH100 - keeps links.
        self._names = set(names)
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        for name in sorted(self._names):
            self._by_stem[folded(stem(name))].append(name)
        self._by_folder_and_stem: dict[tuple[str, str], list[str]] = defaultdict(list)
        for own, alike in self._by_stem.items():
            for name in alike if len(alike) > 1 else ():
                self._by_folder_and_stem[_parent(name), own].append(name)
        self._parents = set(map(_parent, {f"{name.rpartition('/')[0]}/" for name in self._names}))
        self._names_repeat = len(self._by_folder_and_stem) > len(
            {own for _, own in self._by_folder_and_stem}
        )
        # A spreadsheet turns 0012 into 12.
        self._padded = {own.lstrip("0"): own for own in self._by_stem if own.isdigit()}

    @cached_property
    def _by_core(self) -> dict[str, list[str]]:
        by_core = defaultdict(list)
        for name in sorted(self._names):
            by_core[_core(folded(stem(name)))].append(name)
        return by_core

    def named(self, reference: str, near: str = "") -> list[str]:
        """Return the images that fit a written name or path best: none, one, or several alike.

        Args:
            near: The path of the file that holds the reference. Its folders settle a tie.
        """
        reference = reference.strip().replace("\\", "/")
        if "/" in reference and reference in self._names:
            return [reference]
        decoded = re.sub(r"\?.*", "", unquote(reference).replace("?d=", ""))
        own, loose = folded(stem(reference)), folded(stem(decoded))
        for key in (own, *_unprefixed(loose), self._padded.get(reference, own)):
            if key in self._by_stem:
                return self._best(key, reference if key == own else decoded, near)
        bare = _EXPORT_SUFFIX.sub("", loose)
        alike = self._by_core.get(_core(bare), [])
        return self._rank([n for n in alike if _bare(folded(stem(n))) == bare], decoded, near)

    def paired_with(self, path: str, loosely: bool = True) -> list[str]:
        """Return the images that fit a file named after its image, such as `x_mask.png`."""
        own = folded(stem(stem(path)))
        reference = f"{path.rpartition('/')[0]}/{stem(path)}"
        for key in _shortened(own) if loosely else [own]:
            if key in self._by_stem:
                return self._best(key, reference, "")
        if loosely and _UPLOAD_PREFIX.match(own) and (found := self.named(reference)):
            return found
        for key in _shortened(own) if loosely else []:
            if _core(key) in self._by_core and (_core(key) or key == own):
                return self._rank(self._by_core[_core(key)], reference, "")
        return []

    def _best(self, key: str, reference: str, near: str) -> list[str]:
        names, parent = self._by_stem[key], _parent(reference)
        if parent and (parent, key) in self._by_folder_and_stem:
            names = self._by_folder_and_stem[parent, key]
        elif parent and parent in self._parents and self._names_repeat:
            # Where every folder has a 1.jpg, a missing cat/1.jpg must not become dog/1.jpg.
            names = [name for name in names if parent in _folders(name)]
        return names if len(names) == 1 else self._rank(names, reference, near)

    def _rank(self, names: list[str], reference: str, near: str) -> list[str]:
        written, around = _folders(reference), _folders(near)
        file = reference.rpartition("/")[2]

        def fit(name: str) -> tuple[int, ...]:
            folders, own = _folders(f"{self._folder}/{name}"), name.rpartition("/")[2]
            return (
                _shared_ending(folders, written),
                len(set(folders) & set(written)),
                _shared_ending(folders, around),
                len(set(folders) & set(around)),
                folded(own) == folded(file),
                stem(own) == stem(file),
            )

        fits = {name: fit(name) for name in names}
        best = max(fits.values(), default=None)
        return [name for name in names if fits[name] == best]


def _folders(path: str) -> list[str]:
    return [split_named(part) or folded(part) for part in path.split("/")[:-1]]


def _parent(path: str) -> str:
    return "".join(_folders(path)[-1:])


def _shared_ending(first: list[str], second: list[str]) -> int:
    pairs = zip(reversed(first), reversed(second), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _unprefixed(name: str) -> Iterator[str]:
    """Yield a name, then the name without more and more of Label Studio's prefixes."""
    yield name
    while prefix := _UPLOAD_PREFIX.match(name):
        yield (name := name[prefix.end() :])


def _bare(name: str) -> str:
    *_, bare = _unprefixed(_EXPORT_SUFFIX.sub("", name))
    return bare


def _core(name: str) -> str:
    """Return what `img_07` and `mask_07` have in common."""
    return _ROLE.sub("", _bare(name)).strip("-_. ")


def _shortened(name: str) -> Iterator[str]:
    """Yield a name, then the name without more and more of its last words."""
    yield name
    for gap in reversed(list(_LAST_WORDS.finditer(name))):
        yield name[: gap.start()]
