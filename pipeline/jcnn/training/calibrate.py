"""Give a trained model the decision thresholds that the settings ask for. Nothing is trained."""

import shutil
from pathlib import Path

from jcnn import files, layout
from jcnn.data import selection
from jcnn.data.dataset import Dataset
from jcnn.plan import MasksPlan
from jcnn.training.thresholds import thresholds_for_recall


def calibrate(
    trained: Path, out: Path, dataset: Dataset, plan: MasksPlan, recall: float | None
) -> None:
    """Write the model folder `trained` to `out`, with thresholds if a recall is asked for."""
    spec = files.read_json(trained / layout.MODEL_SPEC)
    if recall is not None:
        spec["thresholds"] = _thresholds(trained, dataset, plan, recall)
    with files.atomic(out) as draft:
        shutil.copytree(trained, draft, copy_function=files.link_or_copy)
        files.write_json(draft / layout.MODEL_SPEC, spec)


def _thresholds(
    trained: Path, dataset: Dataset, plan: MasksPlan, recall: float
) -> dict[str, float]:
    # PyTorch takes seconds to import, and most runs set no recall.
    import torch

    from jcnn.data.features import use_store
    from jcnn.data.source import chunks
    from jcnn.device import choose_device, to_unit_range
    from jcnn.models.classifier import load_model

    model, device = load_model(trained), choose_device(plan.device)
    dataset, rows = dataset.at(plan.size), selection.split_rows(dataset, "val")
    use_store(model, dataset.cache_dir, device)
    batches = (to_unit_range(device.upload(dataset.images(b))) for b in chunks(rows, plan.size))
    logits = torch.cat([model.infer(images, device).logits for images in batches])
    probabilities = model.probabilities(logits).cpu().numpy()
    return thresholds_for_recall(
        recall, probabilities, dataset.targets[rows], dataset, plan.no_evidence
    )
