"""What is particular to a frozen backbone: cached tokens, and a head that starts out fitted."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import nn

from jcnn.data import selection
from jcnn.data.batches import Batch, Batches
from jcnn.data.features import FeatureStore
from jcnn.data.pairing import Pairing
from jcnn.data.source import Source
from jcnn.models.classifier import Classifier, Spec
from jcnn.models.looks import create_look
from jcnn.models.token_heads import PeakHead, TokenHead
from jcnn.plan import ModelPlan
from jcnn.training import erasure
from jcnn.training.checkpoints import Checkpoints
from jcnn.training.linear import fit_linear

PENALTIES = (1e-3, 1e-4, 1e-5, 1e-6)  # Validation chooses among them.
# The probe has seen the training images, so their peaks promise more than new images keep.
PEAK_PENALTY = 0.1
MOST_SWAPS, MOST_VALIDATION_SWAPS = 200, 40
SWAP_SHARE = 1 / 3  # Of the weight of all examples.


@dataclass(kw_only=True)
class TokenBatches(Batches):
    """Batches whose `images` are cached tokens. Keys are the store's, by row."""

    store: FeatureStore
    keys: np.ndarray

    def compose(self, rows: np.ndarray) -> Batch:
        source, upload = self.source, self.source.device.upload
        targets, masks = source.dataset.targets[rows], source.evidence.masks(rows)[:, :-1, ::2, ::2]
        return Batch(self.store.load(self.keys[rows]), upload(targets), upload(masks))


class FrozenFit:
    """Fits the head by logistic regression. The steps that follow train its maps alone."""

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
            source=source,
            rows=rows,
            seed=plan.seed,
            store=store,
            keys=keys,
            balance_groups=plan.balance_groups,
        )
        self._val, self._look = replace(self.batches, rows=val), look
        self._training, self._validation = [self.batches], [self._val]
        # Behind a second look, a rim of background is left to learn from. A patch probe has seen
        # swaps already, and the seams of further ones would pass for defects.
        if plan.guidance and plan.guidance.swap and plan.look.kind != "scored":
            self._training += _swapped(self.batches, rows, MOST_SWAPS, plan.seed)
            self._validation += _swapped(self._val, rows, MOST_VALIDATION_SWAPS, plan.seed)
            self.batches = replace(self.batches, keys=self._training[-1].keys)

        self.trainee = Classifier(spec, look)
        self.trainee.backbone = nn.Identity()  # So no checkpoint copies the frozen weights.
        head = self.trainee.head
        assert isinstance(head, TokenHead)
        self._fit(head, balance=plan.balance)
        # Adam steps by its rate whatever the weights' size, which the penalty moves a hundredfold.
        self.head_boost = float(head.project.weight.detach().square().mean().sqrt())
        head.requires_grad_(False).project.requires_grad_(True)

    def validation(self) -> list[Batches]:
        return [*self._validation]

    def finish(self, _: Checkpoints) -> Classifier:
        self.trainee.backbone = self._look
        return self.trainee

    def _fit(self, head: TokenHead, *, balance: bool) -> None:
        multilabel = self.trainee.spec.multilabel
        vectors, targets, weights = _examples(head, self._training, balance=balance)
        if isinstance(head, PeakHead):
            centre, spread = vectors.mean(0), vectors.std(0) + 1e-6
            standard = (vectors - centre) / spread
            weight, bias = fit_linear(
                standard, targets, PEAK_PENALTY, multilabel=False, weights=weights
            )
            weight = weight / torch.from_numpy(spread)
            head.start_from(weight, bias - weight @ torch.from_numpy(centre))
            return
        vectors = self._without_nuisance(vectors, weights)
        examples = _examples(head, self._validation, balance=True)
        val_vectors, val_targets, val_weights = map(torch.from_numpy, examples)

        def brier(fitted: tuple[torch.Tensor, torch.Tensor]) -> float:
            probabilities = self.trainee.probabilities(nn.functional.linear(val_vectors, *fitted))
            return float((((probabilities - val_targets.float()) ** 2).mean(1) * val_weights).sum())

        fits = (
            fit_linear(vectors, targets, p, multilabel=multilabel, weights=weights)
            for p in PENALTIES
        )
        head.start_from(*min(fits, key=brier))

    def _without_nuisance(self, vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Erase what tells the groups apart, and what all patches share.

        A weight along the last would stand in for the bias, and leave some class's map dark.
        """
        views = self._training
        shared = np.average(vectors, 0, weights)
        shared[: len(shared) // 2] = 0  # That half is the summary's.
        kinds = np.concatenate([view.kinds for view in views])
        groups = np.concatenate([view.groups for view in views])
        shifts = erasure.group_directions(vectors, kinds, groups, weights)
        return erasure.erase(vectors, np.vstack([shared, shifts]))


def _swapped(view: TokenBatches, training: np.ndarray, most: int, seed: int) -> list[TokenBatches]:
    """Return a view of some of the rows on other classes' backgrounds, if any can be swapped."""
    source = view.source
    pairing = Pairing.of(source, training[source.located[training]])
    rows = pairing.swappable(view.rows[source.located[view.rows]])
    rows = rows[np.argsort(pairing.lots[rows])]
    rows = rows[selection.in_turns(selection.strata(pairing.targets)[rows])][:most]
    keys = view.keys.copy()
    for batch, _, _, (pasted,) in pairing.swaps(rows, [False], seed):
        keys[batch] = view.store.add(pasted)
    return [replace(view, rows=rows, keys=keys)] if len(rows) else []


def _examples(head: TokenHead, views: list[TokenBatches], *, balance: bool) -> list[np.ndarray]:
    """Return the vectors, targets and weights of the natural view and of any swapped one."""
    parts = []
    for view, share in zip(views, (1 - SWAP_SHARE, SWAP_SHARE), strict=False):
        vectors = [head.describe(part).cpu() for part in view.store.batches(view.keys[view.rows])]
        targets = view.source.dataset.targets[view.rows]
        parts.append((torch.cat(vectors).numpy(), targets, share * view.weights(balance=balance)))
    return [np.concatenate(column) for column in zip(*parts, strict=True)]
