"""Names as people type them: labels, columns and the folders of splits."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

_NUMBERING = re.compile(r"^(\d+|[a-z])[.)]\s+", re.IGNORECASE)
_FILLER = "(set|data|dataset|images?|imgs?|seg)?"
_SPLITS = {
    split: re.compile(rf"{_FILLER}({words}){_FILLER}(20\d\d)?")
    for split, words in {
        "train": "train|training|trainval|imagestr|labelstr",
        "val": "val|valid|validation|validate|dev",
        "test": "(public|private)?test|testing|holdout|imagests|labelsts",
    }.items()
}


def unnumbered(name: str) -> str:
    """Return `2. Haemorrhages` as `Haemorrhages`."""
    return _NUMBERING.sub("", name.strip())


def folded(name: str) -> str:
    """Return a name without the differences of case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """Return a name without numbering, case, spaces, underscores or inner hyphens."""
    return re.sub(r"[\s_]|(?<=\w)-(?=\w)", "", folded(unnumbered(name)))


def typed(name: str) -> str:
    """Return what `Cat.` and `cat`, or `12.0` and `12`, have in common."""
    return re.sub(r"(?<=\d)[.,]0+$|\.$", "", folded(name))


def one_spelling(names: Iterable[str]) -> dict[str, str]:
    """Map each name to the commonest way in which it is typed."""
    counts = Counter(names)
    best = {typed(name): name for name in sorted(counts, key=lambda name: (counts[name], name))}
    return {name: best[typed(name)] for name in counts}


@lru_cache(maxsize=4096)
def split_named(name: str) -> str | None:
    """Return the split that a folder or cell such as `b. Testing Set` stands for."""
    return next((split for split, form in _SPLITS.items() if form.fullmatch(plain(name))), None)
