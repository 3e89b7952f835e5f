"""report.html: one file, with its pictures inside and no script."""

from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from jcnn import __version__
from jcnn.data import groups
from jcnn.evaluation.causal_share import sample_rows
from jcnn.evaluation.evaluate import Evaluation
from jcnn.evaluation.metrics import Scores
from jcnn.report import decision, findings, gallery, html, plots, review
from jcnn.report.scan import section
from jcnn.shortcuts.scan.findings import Scan

FIRST_ROWS = 12  # Of a long table. The rest is folded away.
MOST_IN_MATRIX = 12


def render(
    evaluation: Evaluation,
    images: pd.DataFrame,
    warnings: list[dict[str, Any]],
    scan: Scan | None = None,
    owner: str = "this project",
) -> str:
    """Return the page.

    Args:
        images: What `every_image` returns.
        warnings: Those of the validate stage.
        owner: The project's name, with that of any experiment.
    """
    dataset, results = evaluation.loader.dataset, evaluation.results()
    audits = {role: result.audit for role, result in results.items()}
    recalls = [one.value if one else np.inf for one in evaluation.guided.scores.recall]
    return html.fill(
        "report.html",
        owner=owner,
        made=f"{datetime.now().astimezone():%Y-%m-%d %H:%M %Z}, by jcnn {__version__}",
        percent=findings.percent,
        verdict=findings.verdict(evaluation),
        trust=decision.trust(evaluation),
        shortcut=decision.shortcut(evaluation),
        proof=_proof(evaluation),
        next_steps=decision.next_steps(evaluation),
        results=results,
        constant=evaluation.constant,
        constant_name=findings.constant_name(evaluation),
        audits=audits,
        followed=findings.FOLLOWED,
        interventions=findings.INTERVENTIONS[evaluation.guided.audit.swapped],
        mask_basis=findings.mask_basis(evaluation),
        intervened=len(sample_rows(evaluation.loader, evaluation.rows)),
        first_rows=FIRST_ROWS,
        worst_first=np.argsort(recalls, kind="stable").tolist(),
        has_matrix=len(dataset.classes) <= MOST_IN_MATRIX,
        confusions=_confusions(evaluation.guided.scores, dataset.classes),
        reliability=plots.reliability(results),
        errors=review.errors(evaluation, images),
        doubts=review.doubts(evaluation, images),
        unsure=review.unsure_masks(evaluation),
        notes=findings.data_notes(evaluation),
        unsettled=groups.unsettled(dataset, np.array(evaluation.plan.baseline.rows)),
        flips={role: gallery.flip_cards(audit.flips, dataset) for role, audit in audits.items()},
        right=gallery.heatmap_cards(evaluation, right=True),
        wrong=gallery.heatmap_cards(evaluation, right=False),
        curves=plots.training_curves(results),
        dataset=dataset,
        splits=dataset.manifest["split"].value_counts().to_dict(),
        cases=dataset.targets[evaluation.rows].sum(0).tolist(),
        scanned=scan and section(scan, dataset),
        warnings=warnings,
        choices=evaluation.plan.choices,
        card=evaluation.settings.card,
        plan=evaluation.plan.guided,
        coverage=findings.coverage(evaluation.guided.audit),
        settings={
            key: value
            for key, value in evaluation.settings.flat().items()
            if key.partition(".")[0] not in ("card", "tracking", "promotion", "study")
        },
    )


def _proof(evaluation: Evaluation) -> list[gallery.Card]:
    """Return answers that the shortcut flips."""
    if (found := decision.fooled(evaluation)) is None:
        return []
    flips = effect.flips if (effect := decision.followed(found[1])) else found[1].audit.flips
    return gallery.flip_cards(flips[:1], evaluation.loader.dataset)


def _confusions(scores: Scores, classes: list[str]) -> list[tuple[str, str, int]]:
    """Return the commonest pairs of a true class and another answer."""
    pairs = np.argwhere((scores.confusion > 0) & ~np.eye(len(classes), dtype=bool))
    found = [
        (classes[true], classes[said], int(scores.confusion[true, said])) for true, said in pairs
    ]
    return sorted(found, key=lambda pair: -pair[2])[:FIRST_ROWS]
