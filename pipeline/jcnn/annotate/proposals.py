"""The mask that an image opens with: from no masks at first, and then from those accepted."""

from functools import cached_property, lru_cache
from threading import Lock
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from jcnn.annotate.hints import Estimates
from jcnn.annotate.ranking import Task
from jcnn.annotate.session import Session, stretch
from jcnn.data import images
from jcnn.data.features import FeatureStore
from jcnn.device import choose_device, to_unit_range
from jcnn.errors import JcnnError
from jcnn.masks.object_finder import fit_without_masks
from jcnn.masks.object_probe import fit_to_masks
from jcnn.masks.propagate import FAINTEST_ARTEFACT, sureness
from jcnn.models.looks import WholeLook, locate
from jcnn.models.probe import Probe
from jcnn.shortcuts.scan.sources import first_look

UNMASKED_IMAGES = 16  # Enough to find the object by, and few enough not to be waited for.
MOST_TEACHERS = 30  # The newest. More would take over a second to refit.
MOST_RANKED = 60
UP_TO_DATE = 0.8  # The share of today's masks that a run must have had for its estimates to stand.
# With these as they are, the plan could stop for want of the very masks that are to be drawn.
BEFORE_DRAWING: dict[str, object] = {"no_evidence": [], "artefacts": [], "mask_count": None}
NO_NETWORK = "Masks are proposed only after a run, as no pretrained network is at hand."


class Proposal(NamedTuple):
    """A mask at any resolution, in the image's own proportions."""

    mask: np.ndarray
    confidence: float


class Proposer:
    """Describes only the images that it is asked about, so it never waits for the data set."""

    def __init__(self, session: Session, estimates: Estimates, lock: Lock) -> None:
        self._session, self._estimates = session, estimates
        self._device, self._lock = choose_device(session.settings.train.device), lock
        self._probes: dict[str, tuple[object, Probe]] = {}
        self._describe = lru_cache(2 * MOST_RANKED)(self._described)
        data = session.settings.data.model_copy(update=BEFORE_DRAWING)
        settings = session.settings.model_copy(update={"data": data})
        self._size, self._look = first_look(settings, session.dataset)

    @property
    def fault(self) -> str | None:
        return NO_NETWORK if self._look is None else None

    def of(self, task: Task) -> Proposal | None:
        teachers = self._session.teachers(task.plane)
        with self._lock:
            stands = self._estimates.taught_by(task) >= UP_TO_DATE * len(teachers)
            if (stands or self._store is None) and (found := self._estimates.of(task)):
                return Proposal(*found)
            if self._store is None or (task.is_artefact and not teachers):
                return None
            probe = self._probe(task.plane, teachers[-MOST_TEACHERS:])
            fitted, tokens = self._describe(task)
            with torch.no_grad():
                probabilities = locate(probe, tokens, self._store.look.grid, fitted)
        inside = probabilities[0, 0][images.window(task.size, self._size)]
        mask = (inside > max(float(inside.max()) / 2, FAINTEST_ARTEFACT * task.is_artefact)).numpy()
        return Proposal(mask, float(sureness(probabilities))) if mask.any() else None

    def least_sure(self, waiting: list[Task]) -> list[Task]:
        """Rank the next images, and any that the last run was least sure of."""
        tasks = dict.fromkeys(waiting[: MOST_RANKED // 2] + self._estimates.least_sure(waiting))
        proposals = {task: found for task in list(tasks)[:MOST_RANKED] if (found := self.of(task))}
        return sorted(proposals, key=lambda task: proposals[task].confidence)

    @cached_property
    def _store(self) -> FeatureStore | None:
        try:
            look = self._look and WholeLook(self._look, pretrained=True)
        except JcnnError:
            look = self._look = None
        return FeatureStore(look, self._session.dataset.cache_dir, self._device) if look else None

    def _described(self, task: Task) -> tuple[Tensor, Tensor]:
        assert self._store is not None
        fitted = to_unit_range(torch.from_numpy(self._session.fitted(task, self._size)[None]))
        return fitted, self._store(fitted).cpu()

    def _probe(self, plane: str, teachers: list[Task]) -> Probe:
        """Fit again only when a mask has changed."""
        assert self._store is not None
        state, look = [(task, self._session.version(task)) for task in teachers], self._store.look
        if plane not in self._probes or self._probes[plane][0] != state:
            tasks = teachers or self._session.waiting()[:UNMASKED_IMAGES]
            patches = torch.cat([self._describe(task)[1][:, 1:] for task in tasks])
            whole = np.ones((1, 1), bool)
            masks = [self._session.mask(t, self._size) if teachers else whole for t in tasks]
            shares = torch.cat(list(map(self._shares, tasks, masks)))
            probe = Probe(look.channels, 1, whitened=False)
            if teachers:
                fit_to_masks(probe, patches, shares[:, None])
            else:
                fit_without_masks(probe, patches, shares > 0.5, look.grid)
            self._probes[plane] = state, probe
        return self._probes[plane][1]

    def _shares(self, task: Task, mask: np.ndarray) -> Tensor:
        """Return how much of each patch a mask of the image covers."""
        assert self._store is not None
        fitted, inner = torch.zeros(1, *self._size), images.inner_size(task.size, self._size)
        fitted[0][images.window(task.size, self._size)] = torch.from_numpy(stretch(mask, inner))
        return functional.adaptive_avg_pool2d(fitted, self._store.look.grid).flatten(1)
