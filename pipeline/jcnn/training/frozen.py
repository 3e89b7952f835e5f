"""What is particular to a frozen backbone: cached tokens, and a head that starts out fitted."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import nn

from jcnn.data import selection
from jcnn.data.batches import Batch, Batches
from jcnn.data.features import FeatureStore
from jcnn.data.source import Source
from jcnn.models.classifier import Classifier, Spec
from jcnn.models.looks import create_look
from jcnn.models.token_heads import PeakHead, TokenHead
from jcnn.plan import ModelPlan
from jcnn.training.checkpoints import Checkpoints
from jcnn.training.linear import fit_linear

PENALTIES = (1e-3, 1e-4, 1e-5, 1e-6)  # Validation chooses among them.
# The probe has seen the training images, so their peaks promise more than new images keep.
PEAK_PENALTY = 0.1


@dataclass(kw_only=True)
class TokenBatches(Batches):
    """Batches whose `images` are cached tokens. `keys` are the store's, by row."""

    store: FeatureStore
    keys: np.ndarray

    def compose(self, rows: np.ndarray) -> Batch:
        source, upload = self.source, self.source.device.upload
        targets, masks = source.dataset.targets[rows], source.evidence.masks(rows)[:, :-1, ::2, ::2]
        return Batch(self.store.load(self.keys[rows]), upload(targets), upload(masks))


class FrozenFit:
    """Fits the head by logistic regression. The steps that follow train its maps alone."""

    head_boost = 1.0

    def __init__(self, plan: ModelPlan, spec: Spec, source: Source) -> None:
        assert plan.look is not None
        dataset, rows = source.dataset, np.array(plan.rows)
        look = create_look(
            plan.look, len(spec.classes), multilabel=spec.multilabel, pretrained=True
        )
        if look.first:
            probe = source.evidence.probe.items()
            look.get_submodule("probe").load_state_dict({k: torch.tensor(v) for k, v in probe})
        store = FeatureStore(look, dataset.cache_dir, source.device)
        val = selection.split_rows(dataset, "val")
        keys = store.add_rows(dataset, np.append(rows, val))
        self.batches = TokenBatches(
            source=source, rows=rows, seed=plan.seed, store=store, keys=keys
        )
        self._val, self._look = replace(self.batches, rows=val), look

        self.trainee = Classifier(spec, look)
        self.trainee.backbone = nn.Identity()  # So no checkpoint copies the frozen weights.
        head = self.trainee.head
        assert isinstance(head, TokenHead)
        self._fit(head, balance=plan.balance)
        head.requires_grad_(False).project.requires_grad_(True)

    def validation(self) -> list[Batches]:
        return [self._val]

    def finish(self, _: Checkpoints) -> Classifier:
        self.trainee.backbone = self._look
        return self.trainee

    def _fit(self, head: TokenHead, *, balance: bool) -> None:
        multilabel = self.trainee.spec.multilabel
        vectors, targets = _describe(head, self.batches)
        weights = selection.balancing_weights(targets) if balance else None
        if isinstance(head, PeakHead):
            centre, spread = vectors.mean(0), vectors.std(0) + 1e-6
            standard = (vectors - centre) / spread
            weight, bias = fit_linear(
                standard, targets, PEAK_PENALTY, multilabel=False, weights=weights
            )
            weight = weight / torch.from_numpy(spread)
            head.start_from(weight, bias - weight @ torch.from_numpy(centre))
            return
        val_vectors, val_targets = map(torch.from_numpy, _describe(head, self._val))
        val_weights = torch.from_numpy(selection.balancing_weights(val_targets.numpy()))

        def brier(fitted: tuple[torch.Tensor, torch.Tensor]) -> float:
            probabilities = self.trainee.probabilities(nn.functional.linear(val_vectors, *fitted))
            return float((((probabilities - val_targets.float()) ** 2).mean(1) * val_weights).sum())

        fits = (
            fit_linear(vectors, targets, p, multilabel=multilabel, weights=weights)
            for p in PENALTIES
        )
        head.start_from(*min(fits, key=brier))


def _describe(head: TokenHead, view: TokenBatches) -> tuple[np.ndarray, np.ndarray]:
    vectors = [head.describe(tokens).cpu() for tokens in view.store.batches(view.keys[view.rows])]
    return torch.cat(vectors).numpy(), view.source.dataset.targets[view.rows]
