"""The report's first screen: whether to trust the model, its shortcut, and the next step."""

from jcnn import layout
from jcnn.errors import listed
from jcnn.evaluation.evaluate import Evaluation, Result
from jcnn.report.findings import percent, says
from jcnn.shortcuts.effects import Effect
from jcnn.shortcuts.scan.findings import MARKS

FLATTERED = 0.05  # How far test accuracy must lie above another figure to be worth a warning.


def trust(evaluation: Evaluation) -> tuple[bool | None, list[str]]:
    """Return whether the guided model passed all that was tested, and the grounds in brief."""
    result, audit = evaluation.guided, evaluation.guided.audit
    lines = [
        f"It is right on {percent(result.scores.accuracy)} of {len(evaluation.rows)} test images."
    ]
    if audit.other_class:
        lines += [f"With another class's {audit.swapped}: {percent(audit.other_class)}."]
    if cell := next(iter(result.scores.cells), None):
        lines += [f"Its worst group, {' in '.join(cell)}: {percent(result.scores.cells[cell])}."]
    lines += [
        f"On {name}: {percent(one.scores.accuracy)}." for name, one in result.external.items()
    ]
    if not result.scores.beats_chance:
        return False, ["No: it is not surely better than chance.", *lines]
    if audit.uses_shortcut is False and (failed := _fails_elsewhere(result)):
        return None, [
            f"Only on images like its own: it does much worse on {listed(failed)}.",
            *lines,
        ]
    if audit.uses_shortcut is False:
        return True, [f"As far as it was tested: {audit.all_clear}.", *lines]
    if audit.uses_shortcut:
        return False, [f"No: it {says(audit)}.", *lines]
    return None, [f"Not yet: it {says(audit)}.", *lines]


def _fails_elsewhere(result: Result) -> list[str]:
    """Name the external sets on which accuracy is surely well below that on the test images."""
    own, others = result.scores.accuracy, {n: t.scores.accuracy for n, t in result.external.items()}
    return [name for name, one in others.items() if own and one and one.high < own.low - FLATTERED]


def fooled(evaluation: Evaluation) -> tuple[str, Result] | None:
    """Return the model whose shortcut is worth showing: the guided one, if it still has any."""
    results = evaluation.results().items()
    return next(((role, one) for role, one in results if one.audit.uses_shortcut), None)


def followed(result: Result) -> Effect | None:
    """Return the strongest finding that an edit of its own showed the model to follow."""
    return next((one for one in result.effects if one.check.shortcut and one.flips), None)


def shortcut(evaluation: Evaluation) -> list[str]:
    if (found := fooled(evaluation)) is None:
        cleared = all(one.audit.uses_shortcut is False for one in evaluation.results().values())
        return ["None was found." if cleared else "None was shown, but not all could be tested."]
    role, result = found
    audit, accuracy = result.audit, result.scores.accuracy
    if effect := followed(result):
        lines = [f"{effect.finding.description}, which goes with {effect.finding.label}."]
    else:
        lines = [f"The {audit.swapped}."]
    own, other = audit.same_class, audit.other_class
    if not (accuracy and own and other):
        return lines
    if accuracy.value > max(other.value + FLATTERED, (own.value + other.value) / 2):
        lines.append(
            f"The test images share it, so the {role} model's {percent(accuracy.value)} on them "
            f"flatters it. With another class's {audit.swapped} it scores "
            f"{percent(other.value)}."
        )
    return lines


def next_steps(evaluation: Evaluation) -> list[str]:
    """Return what to do, with commands between backticks."""
    result, summary = evaluation.guided, evaluation.loader.evidence.summary
    audit, again = result.audit, "Then run `dvc repro`."
    if not result.scores.beats_chance:
        return ["Check the labels and the errors below, and add images.", again]
    if audit.uses_shortcut is False and (failed := _fails_elsewhere(result)):
        return [f"Add labelled images like those of {listed(failed)} to `data.images`.", again]
    if audit.uses_shortcut is False:
        role = "guided model" if len(evaluation.results()) > 1 else "model"
        return [
            f"Use the {role}, in `{layout.GUIDED}`.",
            "Answer new images with `jcnn predict PHOTOS --csv answers.csv`.",
            "Put it in service with `jcnn retrain`.",
        ]
    if evaluation.settings.method == "cnn":
        return ["Let masks guide the model, with `dvc exp run -S method=jcnn-c`."]
    if not summary.drawn and not summary.marked:
        return ["Draw about ten masks, with `jcnn annotate`.", again]
    if (effect := followed(result)) and effect.finding.kind in MARKS:
        return ["Outline the mark on about ten images, with `jcnn annotate --artefacts`.", again]
    if effect and effect.finding.kind != "scenery":
        return ["Masks cannot remove this. Add images of each class with and without it.", again]
    if audit.swap.shortcut is False:
        return [f"Settle what is open: {audit.reason}.", "Add images that go against it.", again]
    more = [] if audit.uses_shortcut else ["More held-out images would also settle the audit."]
    return [
        "Correct the least sure masks, and draw more, with `jcnn annotate --unsure`.",
        *more,
        again,
    ]
