"""The queue, the saved masks and search results, as the page receives them."""

from pathlib import PurePosixPath
from typing import Any

from jcnn.annotate.enough import advise
from jcnn.annotate.ranking import Task
from jcnn.annotate.session import Session
from jcnn.annotations.names import folded

MOST_LISTED, MOST_REASONS = 30, 5


def describe(session: Session, task: Task) -> dict[str, Any]:
    facts = {"id": task.id, "image": task.image, "label": task.label, "artefact": task.is_artefact}
    state = {"saved": task in session.saved, "blank": task in session.blank}
    return facts | state | {"version": session.version(task)}


def queue(session: Session, *, artefacts: bool) -> dict[str, Any]:
    waiting, counts = session.waiting(artefacts=artefacts), session.mask_counts()
    saved = [task for task in list(session.saved)[::-1] if task.is_artefact == artefacts]
    clear, undecided = session.classes_without_evidence(), session.open_classes()
    wanted = {label: count for label, count in counts.items() if label not in clear}
    matches = [session.matches[task.id] for task in saved[::-1] if task.id in session.matches]
    return {
        "waiting": [describe(session, task) for task in waiting[:MOST_LISTED]],
        "saved": [describe(session, task) for task in saved],
        "counts": {"waiting": len(waiting), "saved": len(saved), "files": len(session.saved)},
        "advice": advise({"": len(saved)} if artefacts else wanted, matches)._asdict(),
        "classes": [
            {"label": label, "masks": count, "clear": label in clear, "open": label in undecided}
            for label, count in counts.items()
        ],
    }


def search(session: Session, words: str, *, artefacts: bool) -> dict[str, Any]:
    """Return the tasks that hold all the words, and why other such images are not offered."""
    wanted = folded(words).split()

    def fits(text: str) -> bool:
        return all(word in folded(text) for word in wanted)

    def distance(image: str) -> int:
        """0 for the very image, 1 for a full name, and 2 for a part of one."""
        path = PurePosixPath(folded(image))
        typed = " ".join(wanted)
        return 0 if typed == str(path) else 1 if typed in (path.name, path.stem) else 2

    saved = [task for task in list(session.saved) if task.is_artefact == artefacts]
    offered = session.waiting(artefacts=artefacts) + saved
    found = sorted(
        (t for t in offered if fits(f"{t.image} {t.label}")), key=lambda t: distance(t.image)
    )
    names = {task.image for task in offered}
    others = sorted((n for n in session.all_images() if n not in names and fits(n)), key=distance)
    if others and found and distance(others[0]) < distance(found[0].image):
        found = []  # The image that was named is not offered, and a longer name is no stand-in.
    return {
        "found": [describe(session, task) for task in found[:MOST_LISTED]],
        "reasons": [f"{name} {session.why_not_offered(name)}." for name in others[:MOST_REASONS]],
    }
