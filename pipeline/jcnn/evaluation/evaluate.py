"""Judge a guided model and its baseline on the test split and any external sets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from jcnn.config import Settings
from jcnn.data import selection
from jcnn.data.dataset import Dataset
from jcnn.data.evidence import Evidence
from jcnn.data.features import use_store
from jcnn.data.loader import Loader
from jcnn.device import choose_device
from jcnn.evaluation import checks
from jcnn.evaluation.causal_share import causal_share, sample_rows
from jcnn.evaluation.metrics import Scores, score_rows
from jcnn.evaluation.tested import Tested
from jcnn.intervals import Estimate, rounded
from jcnn.models import losses
from jcnn.models.classifier import Classifier
from jcnn.plan import Plan
from jcnn.shortcuts.audit import Audit
from jcnn.shortcuts.effects import Effect
from jcnn.shortcuts.material import answering, run_swaps
from jcnn.shortcuts.scan.findings import Scan


@dataclass(frozen=True, kw_only=True)
class Result(Tested):
    """All that is known of one model. The inherited figures are of the test split."""

    model: Classifier
    external: dict[str, Tested]
    in_mask_share: float | None
    causal_share: Estimate | None
    combined_loss: float | None
    audit: Audit
    effects: list[Effect]

    def figures(self) -> dict[str, Any]:
        return {
            **super().figures(),
            "in_mask_share": rounded(self.in_mask_share),
            "causal_share": rounded(self.causal_share),
            "combined_loss": rounded(self.combined_loss),
            **self.audit.figures(),
        }


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    settings: Settings
    plan: Plan
    loader: Loader
    rows: np.ndarray
    guided: Result
    baseline: Result
    """The very same object as `guided` when there was no guidance."""
    constant: Scores
    """Of always answering the commonest class or, for multi-label data, "present"."""

    def results(self) -> dict[str, Result]:
        """Return the distinct models' results, by the name that a reader sees."""
        baseline = {"baseline": self.baseline}
        return baseline if self.guided is self.baseline else {"guided": self.guided, **baseline}

    def metrics(self) -> dict[str, Any]:
        """Return what metrics.json holds."""
        summary = self.loader.evidence.summary
        external = {
            name: {
                "images": len(tested.targets),
                "guided": tested.figures(),
                "baseline": self.baseline.external[name].figures(),
            }
            for name, tested in self.guided.external.items()
        }
        return {
            "guided": self.guided.figures(),
            "baseline": self.baseline.figures(),
            **({"external": external} if external else {}),
            "constant": {
                "accuracy": rounded(self.constant.accuracy),
                "f1_macro": rounded(self.constant.f1_macro),
            },
            "masks": {
                "drawn": summary.drawn,
                "estimated_iou": rounded(summary.quality.iou if summary.quality else None),
            },
        }


def evaluate(
    settings: Settings,
    plan: Plan,
    dataset: Dataset,
    evidence: Evidence,
    guided: Classifier,
    baseline: Classifier,
    scan: Scan | None = None,
    external: Mapping[str, Dataset] | None = None,
) -> Evaluation:
    device = choose_device(settings.train.device)
    dataset = dataset.at(evidence.size)
    loader, rows = Loader(dataset, evidence, device), selection.split_rows(dataset, "test")
    models = [baseline] if guided.spec == baseline.spec else [guided, baseline]
    for model in models:
        use_store(model, dataset.cache_dir, device)
    answers = [answering(model, dataset, device) for model in models]
    audits = run_swaps(answers, loader)
    results = [
        _test(*pair, scan, loader, rows, external or {})
        for pair in zip(models, audits, strict=True)
    ]

    counts = dataset.targets[plan.baseline.rows].sum(0)
    constant = (np.arange(len(counts)) == counts.argmax()) | dataset.multilabel
    return Evaluation(
        settings=settings,
        plan=plan,
        loader=loader,
        rows=rows,
        guided=results[0],
        baseline=results[-1],
        constant=score_rows(np.tile(constant, (len(rows), 1)), None, dataset, rows),
    )


def _test(
    model: Classifier,
    swap: Audit,
    scan: Scan | None,
    loader: Loader,
    rows: np.ndarray,
    external: Mapping[str, Dataset],
) -> Result:
    dataset, device = loader.dataset, loader.device
    tested, mask_loss = Tested.of(model, dataset, rows, device), _mask_loss(model, loader, rows)
    trained = tested.logits * model.spec.temperature  # The paper's loss knows no calibration.
    targets = torch.from_numpy(tested.targets)
    class_loss = float(losses.class_loss(trained, targets, multilabel=dataset.multilabel))
    answer = answering(model, dataset, device)
    effects = checks.effects_on_held_out(answer, tested.answers, scan, loader, swap) if scan else []
    return Result(
        **vars(tested),
        model=model,
        external={
            name: Tested.of(model, other, np.arange(len(other)), device)
            for name, other in external.items()
        },
        in_mask_share=None if mask_loss is None else 1 - mask_loss,
        causal_share=causal_share(model, loader, sample_rows(loader, rows)),
        combined_loss=None if mask_loss is None else (class_loss + mask_loss) / 2,
        audit=checks.complete(swap, scan, effects, tested.scores),
        effects=effects,
    )


def _mask_loss(model: Classifier, loader: Loader, rows: np.ndarray) -> float | None:
    found, targets = [], torch.from_numpy(loader.dataset.targets)
    for batch in loader.chunks(rows[loader.located[rows]]):
        scenes = loader.scenes(batch)
        maps, masks = model.infer(scenes.images, loader.device).maps.cpu(), scenes.evidence.cpu()
        found += [
            float(model.mask_loss(maps[[at]], masks[[at]], targets[[row]]))
            for at, row in enumerate(batch.tolist())
        ]
    return float(np.mean(found)) if found else None
