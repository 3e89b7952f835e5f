"""Names as people type them: labels, columns and the folders of splits."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

_NUMBERING = re.compile(r"^(\d+|[a-z])[.)]\s+", re.IGNORECASE)
_SPLITS = {
    "train": re.compile(r"(train(ing)?|trainval|imagestr|labelstr)(set|data|images)?(20\d\d)?"),
    "val": re.compile(r"(val|valid|validation|validate|dev)(set|data|images)?(20\d\d)?"),
    "test": re.compile(r"(test(ing)?|holdout|imagests|labelsts)(set|data|images)?(20\d\d)?"),
}


def unnumbered(name: str) -> str:
    """Return `2. Haemorrhages` as `Haemorrhages`."""
    return _NUMBERING.sub("", name.strip())


def folded(name: str) -> str:
    """Return a name without the differences of case and Unicode form."""
    return unicodedata.normalize("NFC", name).casefold()


def plain(name: str) -> str:
    """Return a name without numbering, case, spaces, underscores or inner hyphens."""
    return re.sub(r"[\s_]|(?<=\w)-(?=\w)", "", folded(unnumbered(name)))


def one_spelling(names: Iterable[str]) -> list[str]:
    """Write `Cat` and `cat` in whichever way is commoner."""
    names = list(names)
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for name in names:
        spellings[folded(name)][name] += 1
    best = {key: max(seen, key=lambda name: (seen[name], name)) for key, seen in spellings.items()}
    return [best[folded(name)] for name in names]


def split_named(name: str) -> str | None:
    """Return the split that a folder or cell such as `b. Testing Set` stands for."""
    return next((split for split, form in _SPLITS.items() if form.fullmatch(plain(name))), None)
