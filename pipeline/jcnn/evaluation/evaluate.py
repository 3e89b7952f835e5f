"""Judge a guided model and its plain twin on the test split."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from jcnn.config import Settings
from jcnn.data import selection
from jcnn.data.dataset import Dataset
from jcnn.data.evidence import Evidence
from jcnn.data.features import use_store
from jcnn.data.source import Source, chunks
from jcnn.device import choose_device
from jcnn.evaluation.causal_share import causal_share, sample_rows
from jcnn.evaluation.metrics import Scores, score
from jcnn.intervals import Estimate, rounded
from jcnn.models import losses
from jcnn.models.classifier import Classifier
from jcnn.plan import Plan
from jcnn.shortcuts.audit import Audit, run_audit
from jcnn.shortcuts.material import held_out_material


@dataclass(frozen=True, kw_only=True)
class Result:
    model: Classifier
    probabilities: np.ndarray
    answers: np.ndarray
    scores: Scores
    in_mask_share: float | None
    causal_share: Estimate | None
    combined_loss: float | None
    audit: Audit


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    settings: Settings
    plan: Plan
    source: Source
    rows: np.ndarray
    guided: Result
    baseline: Result
    """The very same object as `guided` when there was no guidance."""
    constant: Scores
    """Of always answering the commonest class or, for multi-label data, "present"."""

    def results(self) -> dict[str, Result]:
        """Return the distinct models' results, by the name that a reader sees."""
        plain = {"plain": self.baseline}
        return plain if self.guided is self.baseline else {"guided": self.guided, **plain}

    def metrics(self) -> dict[str, Any]:
        """Return what metrics.json holds."""
        summary = self.source.evidence.summary
        return {
            "guided": _figures(self.guided),
            "baseline": _figures(self.baseline),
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
    plain: Classifier,
) -> Evaluation:
    device = choose_device(settings.train.device)
    dataset = dataset.at(evidence.size)
    source, rows = Source(dataset, evidence, device), selection.split_rows(dataset, "test")
    models = [plain] if guided.spec == plain.spec else [guided, plain]
    for model in models:
        use_store(model, dataset.cache_dir, device)
    answers = [partial(model.answer, device=device) for model in models]
    audits = run_audit(answers, held_out_material(source))
    results = [_test(*pair, source, rows) for pair in zip(models, audits, strict=True)]

    counts = dataset.targets[plan.baseline.rows].sum(0)
    constant = (np.arange(len(counts)) == counts.argmax()) | dataset.multilabel
    return Evaluation(
        settings=settings,
        plan=plan,
        source=source,
        rows=rows,
        guided=results[0],
        baseline=results[-1],
        constant=_score(np.tile(constant, (len(rows), 1)), None, dataset, rows),
    )


def _test(model: Classifier, audit: Audit, source: Source, rows: np.ndarray) -> Result:
    dataset = source.dataset
    targets = torch.from_numpy(dataset.targets)
    all_logits, mask_losses = [], []
    for batch in chunks(rows, dataset.size):
        scenes = source.scenes(batch)
        output = model.infer(scenes.images, source.device)
        all_logits.append(output.logits.cpu())
        maps, masks = output.maps.cpu(), scenes.evidence.cpu()
        mask_losses += [
            float(model.mask_loss(maps[[at]], masks[[at]], targets[[batch[at]]]))
            for at in np.flatnonzero(source.located[batch]).tolist()
        ]
    logits = torch.cat(all_logits)
    probabilities = model.probabilities(logits)
    answers = model.decide(probabilities).numpy()
    class_loss = float(losses.class_loss(logits, targets[rows], multilabel=dataset.multilabel))
    mask_loss = float(np.mean(mask_losses)) if mask_losses else None
    return Result(
        model=model,
        probabilities=probabilities.numpy(),
        answers=answers,
        scores=_score(answers, probabilities.numpy(), dataset, rows),
        in_mask_share=None if mask_loss is None else 1 - mask_loss,
        causal_share=causal_share(model, source, sample_rows(source, rows)),
        combined_loss=None if mask_loss is None else (class_loss + mask_loss) / 2,
        audit=audit,
    )


def _score(
    answers: np.ndarray, probabilities: np.ndarray | None, dataset: Dataset, rows: np.ndarray
) -> Scores:
    groups, targets = dataset.manifest["group"].iloc[rows], dataset.targets[rows]
    units = dataset.manifest["unit"].to_numpy()[rows]
    return score(
        answers,
        probabilities,
        targets,
        dataset.classes,
        groups,
        units,
        multilabel=dataset.multilabel,
    )


def _figures(result: Result) -> dict[str, Any]:
    scores = result.scores
    return {
        "accuracy": rounded(scores.accuracy),
        "f1_macro": rounded(scores.f1_macro),
        "auroc": rounded(scores.auroc),
        "worst_group_accuracy": rounded(next(iter(scores.cells.values()), None)),
        "in_mask_share": rounded(result.in_mask_share),
        "causal_share": rounded(result.causal_share),
        "combined_loss": rounded(result.combined_loss),
        **result.audit.figures(),
    }
