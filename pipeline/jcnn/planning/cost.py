"""About how long a plan will take on this machine, and how much disk."""

import math
import platform
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from jcnn import files
from jcnn.data import packing, selection
from jcnn.data.cache import Memo
from jcnn.data.dataset import Dataset
from jcnn.plan import ModelPlan, Plan

START_UP_SECONDS = 60  # Of all stages together.
SECONDS_A_PIXEL = 5e-8  # To read an image and to paste it on another, beside any network's time.
AUDITED, VIEWS_AN_AUDITED_IMAGE, TRAINING_SWAPS = 300, 4, 300
PASSES_A_STEP = 3  # A backward pass costs about two forward ones.
SEGMENTER_SAMPLES = 8_000
MODEL_COPIES = 3  # In build/, in DVC's cache, and calibrated or in MLflow.


class Pace(NamedTuple):
    """What one image costs a network, and what the network itself takes on disk."""

    seconds: float
    token_bytes: int
    pooled_bytes: int
    weight_bytes: int


@dataclass(frozen=True)
class Cost:
    seconds: float
    bytes: float

    def __str__(self) -> str:
        minutes = math.ceil(self.seconds / 60)
        time = f"{minutes} min" if minutes < 120 else f"{minutes / 60:.0f} hours"
        disk = f"{max(0.1, self.bytes / 1e9):.1f} GB of disk"
        return f"From an empty cache, this run takes about {time} and {disk} on this machine."


def announce(plan: Plan, dataset: Dataset) -> None:
    """Print the cost, and raise if what the cache does not yet hold would not fit on its disk."""
    cost, cache = estimate(plan, dataset), dataset.cache_dir
    print(cost, flush=True)
    kept = (cache / "features", packing.image_cache_folder(cache, plan.guided.size))
    held = sum(path.stat().st_size for one in kept for path in one.rglob("*.safetensors"))
    files.require_space(cache, round(cost.bytes) - held)


def estimate(plan: Plan, dataset: Dataset) -> Cost:
    """Count the images that each network will see, at the pace that it has here."""
    count, size = len(dataset), plan.guided.size
    val, test = (selection.split_rows(dataset, split) for split in ("val", "test"))
    detailed = len(plan.masks.covered) if plan.masks.covered else count
    swapped = TRAINING_SWAPS + VIEWS_AN_AUDITED_IMAGE * min(AUDITED, len(test))
    tested = len(selection.for_calibration(dataset, val)) + len(test)

    seconds = float(START_UP_SECONDS)
    disk = 3.0 * count * math.prod(size) * packing.keeps_pixels(count, size)
    for model in {one.key: one for one in (plan.baseline, plan.guided)}.values():
        pace, answers_all = _pace(model, dataset.cache_dir), model.key == plan.guided.key
        seen = count if answers_all else tested + len(model.rows) * bool(model.look)
        passes = images = float(seen + swapped)
        if model.look is None:
            tile = model.fine_tuning.tile
            area = tile**2 / math.prod(size) if tile else 1
            samples = model.steps * model.batch_size
            samples += SEGMENTER_SAMPLES * bool(model.guidance and not plan.masks.look)
            passes += PASSES_A_STEP * samples * area + count * answers_all
            images += samples * area + count * answers_all
        seconds += passes * pace.seconds + images * math.prod(size) * SECONDS_A_PIXEL
        disk += (detailed + swapped) * pace.token_bytes + seen * pace.pooled_bytes
        disk += MODEL_COPIES * pace.weight_bytes
    return Cost(seconds, disk)


def _pace(plan: ModelPlan, cache: Path) -> Pace:
    """A network is timed once on each machine."""
    network = plan.model_dump(mode="json", include={"backbone", "look", "size", "device"})
    key = files.hash_value([network, platform.node(), plan.origin.libraries])
    return Pace(*dict(Memo(cache / "paces").map(_measure, {key: plan}, "Timing"))[key])


def _measure(plan: ModelPlan) -> Pace:
    from jcnn.device import choose_device  # PyTorch takes seconds to import.
    from jcnn.models.classifier import Classifier
    from jcnn.models.looks import Look
    from jcnn.models.spec import Spec
    from jcnn.models.timing import seconds_an_image

    spec = Spec(backbone=plan.backbone, look=plan.look, classes=["a", "b"], size=plan.size)
    model = Classifier(spec).to_empty(device="cpu").eval()
    weights = model.state_dict().values()
    for buffer in model.buffers():  # Some hold indices, and are not among the weights.
        buffer.zero_()
    for weight in weights:  # Their values do not change the time, so none is fetched.
        weight.fill_(0.01)
    looks = [part for part in model.modules() if isinstance(part, Look)]
    return Pace(
        seconds=seconds_an_image(model, choose_device(plan.device)),
        token_bytes=sum(2 * (1 + math.prod(look.grid)) * look.channels for look in looks),
        pooled_bytes=sum(4 * look.channels for look in looks[:1]),
        weight_bytes=sum(weight.nbytes for weight in weights),
    )
