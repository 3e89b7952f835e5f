"""report.html: one file, with its pictures inside and no script."""

from typing import Any

import numpy as np

from jcnn.data import groups
from jcnn.evaluation.causal_share import sample_rows
from jcnn.evaluation.evaluate import Evaluation
from jcnn.report import findings, gallery, html, plots
from jcnn.report.scan import section
from jcnn.shortcuts.scan.findings import Scan


def render(evaluation: Evaluation, warnings: list[dict[str, Any]], scan: Scan | None = None) -> str:
    """Return the page. `warnings` are those of the validate stage."""
    dataset, results = evaluation.source.dataset, evaluation.results()
    return html.fill(
        "report.html",
        percent=findings.percent,
        verdict=findings.verdict(evaluation),
        results=results,
        constant=evaluation.constant,
        constant_name=findings.constant_name(evaluation),
        interventions=findings.INTERVENTIONS,
        mask_basis=findings.mask_basis(evaluation),
        intervened=len(sample_rows(evaluation.source, evaluation.rows)),
        notes=findings.data_notes(evaluation),
        unsettled=groups.unsettled(dataset, np.array(evaluation.plan.baseline.rows)),
        flips={role: gallery.flip_cards(evaluation, result) for role, result in results.items()},
        right=gallery.heatmap_cards(evaluation, right=True),
        wrong=gallery.heatmap_cards(evaluation, right=False),
        curves=plots.training_curves(results),
        dataset=dataset,
        splits=dataset.manifest["split"].value_counts().to_dict(),
        cases=dataset.targets[evaluation.rows].sum(0).tolist(),
        scanned=scan and section(scan, dataset),
        warnings=warnings,
        choices=evaluation.plan.choices,
        settings={
            key: value
            for key, value in evaluation.settings.flat().items()
            if key.partition(".")[0] not in ("tracking", "promotion", "study")
        },
    )
