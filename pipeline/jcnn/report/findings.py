"""What an evaluation found, in sentences."""

import numpy as np

from jcnn.data import selection
from jcnn.errors import listed
from jcnn.evaluation.evaluate import Evaluation, Result
from jcnn.intervals import Estimate
from jcnn.shortcuts.audit import Audit

MOST_THRESHOLDS = 8
IMBALANCE = 3  # The commonest class is at least this many times the rarest.
INTERVENTIONS = {
    "background": {
        "same_class": "On backgrounds from its own class",
        "other_class": "On backgrounds from other classes",
        "background_only": "With the evidence removed",
        "gap": "Background gap: own class less other classes",
    },
    "artefacts": {
        "same_class": "With artefacts from its own class",
        "other_class": "With artefacts from other classes",
        "gap": "Gap: own class less other classes",
    },
}
FOLLOWED = {True: "yes", False: "no", None: "unknown"}


def percent(figure: Estimate | float | None) -> str:
    if figure is None:
        return "–"
    if isinstance(figure, Estimate):
        return f"{figure.value:.1%} ({100 * figure.low:.0f} to {100 * figure.high:.0f})"
    return f"{figure:.1%}"


def verdict(evaluation: Evaluation) -> list[str]:
    """Return the verdict in one sentence, then its grounds."""
    results = evaluation.results()
    accuracies = ", ".join(f"{role} {_accuracy(result)}" for role, result in results.items())
    constant, loader = evaluation.constant.accuracy, evaluation.loader
    assumed = sorted({*loader.evidence.summary.no_evidence} - {*loader.dataset.no_evidence})
    caveat = (
        f"This takes {listed(assumed)}, for which nothing is drawn, to hold no evidence. "
        "If that is wrong, draw some, or set data.no_evidence to []."
    )
    return [
        _headline(evaluation),
        *(result.audit.sentence(f"The {role} model") for role, result in results.items()),
        *(
            f"Also open for the {role} model: {check.reason}."
            for role, result in results.items()
            for check in result.audit.others
            if check.shortcut is None and result.audit.uses_shortcut is None
            if check is not result.audit.decisive
        ),
        f"Accuracy on {len(evaluation.rows)} test images: {accuracies}, "
        f"{constant_name(evaluation).lower()} {percent(constant and constant.value)}.",
        *([caveat] if assumed else []),
        *coverage(evaluation.guided.audit),
    ]


def constant_name(evaluation: Evaluation) -> str:
    multilabel = evaluation.loader.dataset.multilabel
    return "Always “present”" if multilabel else "Always the commonest class"


def sentence(reason: str) -> str:
    return f"{reason[0].upper()}{reason[1:]}."


def coverage(audit: Audit) -> list[str]:
    """Say what the verdict rests on, and what it does not."""
    swap = [f"A swap of the {audit.swapped}"] if audit.images else []
    lists = {"Checked": [*swap, *audit.searched], "Not checked": list(audit.untested)}
    return [f"{title}. {'. '.join(items)}." for title, items in lists.items() if items]


def says(audit: Audit) -> str:
    """Return the verdict as a predicate. A model that is cleared gets `Audit.all_clear`."""
    if audit.uses_shortcut:
        return "uses a shortcut"
    return "is not cleared" if audit.swap.shortcut is False else "cannot be judged"


def data_notes(evaluation: Evaluation) -> list[str]:
    """Return what a reader must know about the masks, the classes and the thresholds."""
    dataset, settings = evaluation.loader.dataset, evaluation.settings
    notes = evaluation.loader.evidence.summary.sentences()
    counts = dataset.targets[evaluation.plan.baseline.rows].sum(0)
    if counts.max() >= IMBALANCE * counts.min():
        rarest, commonest = (dataset.classes[index] for index in (counts.argmin(), counts.argmax()))
        remedy = (
            "Training weighed every class alike"
            if settings.train.balance
            else "Training did not make up for it"
        )
        notes.append(
            f"The classes are uneven: {counts.max()} training images of {commonest}, "
            f"{counts.min()} of {rarest}. {remedy}; read each class's recall, not just accuracy."
        )
    if evaluation.plan.baseline.fine_tuning.tile and len(evaluation.results()) > 1:
        notes.append(
            "The evidence is tiny, so training takes tiles where masks say where to cut. The "
            "baseline has no masks, and took as many steps on fewer, whole images."
        )
    cases = dataset.targets[selection.split_rows(dataset, "val")].sum(0)
    thresholds = evaluation.guided.model.spec.thresholds.items()
    if (more := len(thresholds) - MOST_THRESHOLDS) > 0:
        notes.append(f"model.json has {more} more thresholds than the following.")
    for name, threshold in list(thresholds)[:MOST_THRESHOLDS]:
        count = int(cases[dataset.classes.index(name)])
        short = settings.train.recall is not None and count / (count + 1) < settings.train.recall
        notes.append(
            f"For a recall of {percent(settings.train.recall)}, the model answers {name} from a "
            f"probability of {threshold:.3g}, set on {count} validation cases"
            + (", which are too few to promise that recall." if short else ".")
        )
    return notes


def mask_basis(evaluation: Evaluation) -> str:
    """Say which masks the in-mask share and the audit rest on."""
    loader, rows = evaluation.loader, evaluation.rows
    drawn = int(np.sum(loader.evidence.drawn[rows]))
    estimated = int(np.sum(loader.located[rows])) - drawn
    if estimated > 0 and not drawn:
        return "These figures rest on estimated masks."
    if estimated > 0:
        return f"These figures rest on {estimated} estimated and {drawn} drawn test masks."
    return f"These figures rest on {drawn} drawn test masks."


def _headline(evaluation: Evaluation) -> str:
    baseline, guided = evaluation.baseline.audit, evaluation.guided.audit

    def clause(audit: Audit, subject: str) -> str:
        if audit.uses_shortcut is False:
            return f"{audit.all_clear} in {subject}"
        return f"{subject} {says(audit)}"

    if len(evaluation.results()) == 1:
        return sentence(f"{clause(baseline, 'the model')}; it was trained without guidance")
    if baseline.uses_shortcut and guided.uses_shortcut:
        return "Both models use a shortcut: guidance did not remove it."
    if baseline.uses_shortcut is guided.uses_shortcut is False:
        return sentence(clause(guided, "either model"))
    return sentence(
        f"{clause(baseline, 'the baseline model')}; {clause(guided, 'the guided model')}"
    )


def _accuracy(result: Result) -> str:
    return percent(result.scores.accuracy and result.scores.accuracy.value)
