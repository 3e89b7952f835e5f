"""One model's audit, as lines of text and as a page."""

from jcnn.evaluation.model_audit import ModelAudit
from jcnn.intervals import Estimate
from jcnn.report import gallery, html
from jcnn.report.findings import FOLLOWED, INTERVENTIONS, coverage, percent, says, sentence
from jcnn.report.scan import section

MOST_LINES = 20  # Of classes, and of cells, in a terminal.


def lines(audit: ModelAudit) -> list[str]:
    """The verdict comes last, where a terminal leaves it in view."""
    text = [*audit.description, "", f"On {len(audit.scores.right)} images, with 95% intervals:"]
    text.append(f"  Accuracy: {percent(audit.scores.accuracy)}")
    for name, group, accuracy in _accuracies(audit, MOST_LINES):
        text.append(f"  {name}{f' in {group}' if group else ''}: {percent(accuracy)}")
    if audit.images:
        text += ["", f"Accuracy on {audit.images} changed images, balanced over classes:"]
        swaps = INTERVENTIONS[audit.swapped].items()
        text += [f"  {title}: {percent(getattr(audit, key))}" for key, title in swaps]
    if audit.findings:
        text += ["", "The scan's findings, by the share of this model's answers that they move:"]
    for effect in audit.findings:
        finding, follows = effect.finding, FOLLOWED[effect.check.shortcut]
        about = f"{finding.label}, {'alarm' if finding.alarm else 'weak'}"
        text.append(
            f"  {finding.description} ({about}): {percent(effect.mean)}; followed: {follows}"
        )
    return [*text, "", *_context(audit), "", *_other_grounds(audit), audit.sentence("The model")]


def render(audit: ModelAudit) -> str:
    dataset, cleared = audit.dataset, audit.uses_shortcut is False
    followed = [effect for effect in audit.findings if effect.check.shortcut]
    return html.fill(
        "audit.html",
        audit=audit,
        dataset=dataset,
        percent=percent,
        headline=sentence(audit.all_clear if cleared else f"the model {says(audit)}"),
        grounds=[sentence(audit.reason), *_other_grounds(audit), *_context(audit)],
        accuracies=_accuracies(audit),
        followed=FOLLOWED,
        interventions=INTERVENTIONS[audit.swapped],
        finding_flips=[(one, gallery.flip_cards(one.flips, dataset)) for one in followed[:3]],
        flips=gallery.flip_cards(audit.flips[: None if audit.swap.shortcut else 4], dataset),
        scanned=audit.scan and section(audit.scan, dataset),
    )


def _accuracies(audit: ModelAudit, most: int | None = None) -> list[tuple[str, str, Estimate]]:
    """Return the accuracy of each class, and then of each class in each group, worst first."""
    recalls = zip(audit.dataset.classes, audit.scores.recall, strict=True)
    classes = sorted(((name, "", one) for name, one in recalls if one), key=lambda row: row[2])
    cells = [(name, group, one) for (name, group), one in audit.scores.cells.items()]
    return classes[:most] + cells[:most]


def _other_grounds(audit: ModelAudit) -> list[str]:
    """Return what else speaks against the model, short of the findings that it follows."""
    followed = [effect.check for effect in audit.findings if effect.check.shortcut]
    against = [one for one in (*audit.others, audit.swap) if one.shortcut is not False]
    return [sentence(one.reason) for one in against if one not in (audit.decisive, *followed)]


def _context(audit: ModelAudit) -> list[str]:
    return [*audit.notes, *coverage(audit)]
