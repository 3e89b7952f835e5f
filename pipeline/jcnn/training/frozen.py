"""What is particular to a frozen backbone: a head that starts out fitted to cached tokens."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from jcnn.data import selection
from jcnn.data.batches import Batches
from jcnn.data.features import FeatureStore
from jcnn.data.loader import Loader
from jcnn.models.classifier import Classifier
from jcnn.models.looks import create_look
from jcnn.models.spec import Spec
from jcnn.models.token_heads import MeanHead, PeakHead, TokenHead
from jcnn.plan import ModelPlan
from jcnn.training import erasure
from jcnn.training.checkpoints import Checkpoints
from jcnn.training.linear import fit_linear
from jcnn.training.views import View

PENALTIES = (1e-3, 1e-4, 1e-5, 1e-6)  # Validation chooses among them.
# The probe has seen the training images, so their peaks promise more than new images keep.
PEAK_PENALTY = 0.1
MOST_SWAPS, MOST_VALIDATION_SWAPS = 200, 40
# Earlier blocks see more of what changes from site to site, so they must earn their place.
CLEARLY = 0.85
SWAP_WEIGHT = 0.5  # Of a view of swapped images, beside that of all the natural ones.

Linear = tuple[torch.Tensor, torch.Tensor]  # A weight and a bias.


class FrozenFit:
    """Fits the head by logistic regression. The steps that follow train its maps alone."""

    def __init__(self, plan: ModelPlan, spec: Spec, loader: Loader) -> None:
        assert plan.look is not None
        dataset, fitted = loader.dataset, np.array(plan.rows)
        # A head that reads single patches needs those of every image.
        is_scored = plan.look.kind == "scored"
        rows = fitted if is_scored else selection.in_detail(dataset, "train", fitted)
        val_rows = selection.in_detail(dataset, "val")
        look = create_look(
            plan.look, len(spec.classes), multilabel=spec.multilabel, pretrained=True
        )
        if look.first:
            probe = loader.evidence.probe.items()
            look.get_submodule("probe").load_state_dict({k: torch.tensor(v) for k, v in probe})
        store = FeatureStore(look, dataset.cache_dir, loader.device)
        natural = View(
            loader=loader,
            rows=rows,
            seed=plan.seed,
            store=store,
            keys=store.add_rows(dataset, np.append(rows, val_rows)),
            balance_groups=plan.balance_groups,
        )
        val = replace(natural, rows=val_rows)
        self._look, self._training, self._validation = look, [natural], [val]
        self._exchanged: list[View] = []
        swaps = plan.guidance is not None and plan.guidance.swap
        # Behind a second look, a rim of background is left to learn from. A patch probe has seen
        # swaps already, and the seams of further ones would pass for defects.
        if swaps and not is_scored:
            self._training += natural.on_other_backgrounds(rows, MOST_SWAPS)
            self._validation += val.on_other_backgrounds(rows, MOST_VALIDATION_SWAPS)
        if swaps and loader.evidence.summary.marked:
            self._exchanged = natural.with_exchanged_artefacts(rows, MOST_SWAPS)
            self._training += self._exchanged
            self._validation += val.with_exchanged_artefacts(rows, MOST_VALIDATION_SWAPS)
        self.batches = replace(natural, keys=self._training[-1].keys)

        self.trainee = Classifier(spec, look)
        self.trainee.backbone = nn.Identity()  # So no checkpoint copies the frozen weights.
        head = self.trainee.head
        assert isinstance(head, TokenHead)
        if isinstance(head, MeanHead):
            self._training[0] = replace(natural, rows=fitted, pooled=True)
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
        nuisance = self._nuisance(head, vectors, weights)
        examples = _examples(head, self._validation, balance=True)
        val_vectors, val_targets, val_weights = map(torch.from_numpy, examples)

        def fits(scale: np.ndarray) -> Iterator[Linear]:
            read = scale > 0
            scaled = vectors.compress(read, 1)
            scaled *= scale[read]
            erasure.erase(scaled, (nuisance * scale)[:, read])
            for penalty in PENALTIES:
                weight = torch.zeros(targets.shape[1], len(scale))
                weight[:, torch.from_numpy(read)], bias = fit_linear(
                    scaled, targets, penalty, multilabel=multilabel, weights=weights
                )
                yield weight * torch.from_numpy(scale), bias

        def brier(fitted: Linear) -> float:
            probabilities = self.trainee.probabilities(nn.functional.linear(val_vectors, *fitted))
            return float((((probabilities - val_targets.float()) ** 2).mean(1) * val_weights).sum())

        last, all_blocks = (
            min(fits(scale), key=brier)
            for scale in _scales(vectors, len(self._look.encoder.depths))
        )
        chosen, halfway = last, ((last[0] + all_blocks[0]) / 2, (last[1] + all_blocks[1]) / 2)
        for deeper in (halfway, all_blocks):
            chosen = deeper if brier(deeper) < CLEARLY * brier(chosen) else chosen
        head.start_from(*chosen)

    def _nuisance(self, head: TokenHead, vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the directions that the head must not read."""
        # A weight along what all patches share would act as a bias, and leave a class's map dark.
        shared = (weights / weights.sum()).astype(vectors.dtype) @ vectors
        shared[: len(shared) // 2] = 0  # That half is the summary's.
        kinds = np.concatenate([view.kinds for view in self._training])
        groups = np.concatenate([view.groups for view in self._training])
        directions = [shared, erasure.group_directions(vectors, kinds, groups, weights)]
        if self._exchanged:
            own, other = self._exchanged
            shifts = _vectors(head, own) - _vectors(head, other)
            directions += [shifts[own.kinds == kind].mean(0) for kind in np.unique(own.kinds)]
        return np.vstack(directions)


def _scales(vectors: np.ndarray, blocks: int) -> tuple[np.ndarray, np.ndarray]:
    """Return two scalings of the vectors' parts: the last block's alone, and all alike."""
    spreads = np.sqrt(vectors.var(0).reshape(2, blocks, -1).sum(2, keepdims=True)) + 1e-6
    last = np.broadcast_to((np.arange(blocks) == blocks - 1)[:, None] * blocks**0.5, spreads.shape)
    even = 1 / (spreads * (2 * blocks) ** 0.5)
    length = vectors.shape[1] // (2 * blocks)
    return np.repeat(last, length).astype(np.float32), np.repeat(even, length).astype(np.float32)


def _vectors(head: TokenHead, view: View) -> np.ndarray:
    return torch.cat([head.describe(part).cpu() for part in view.tokens()]).numpy()


def _examples(head: TokenHead, views: list[View], *, balance: bool) -> list[np.ndarray]:
    """Return the vectors, targets and weights of the natural view and of any swapped ones."""
    parts = [
        (
            _vectors(head, view),
            view.loader.dataset.targets[view.rows],
            view.weights(balance=balance) * (SWAP_WEIGHT if place else 1),
        )
        for place, view in enumerate(views)
    ]
    return [np.concatenate(column) for column in zip(*parts, strict=True)]
