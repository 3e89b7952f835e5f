"""Train the model that a plan describes: a guided one, or its baseline."""

import math
from collections.abc import Iterator

import torch

from jcnn import files
from jcnn.data.batches import Batch, Batches
from jcnn.data.dataset import Dataset
from jcnn.data.evidence import Evidence
from jcnn.data.loader import Loader
from jcnn.device import Device, choose_device
from jcnn.models.classifier import Classifier
from jcnn.models.spec import Spec
from jcnn.plan import ModelPlan
from jcnn.training import distributed
from jcnn.training.checkpoints import Checkpoints
from jcnn.training.fine_tune import FineTune
from jcnn.training.frozen import FrozenFit
from jcnn.training.loop import Schedule, Trainer
from jcnn.training.objectives import create_objective
from jcnn.training.resume import Resume
from jcnn.training.teacher import Teacher

CHECKS = 6  # Validations in a run.


def train(
    plan: ModelPlan,
    dataset: Dataset,
    evidence: Evidence | None = None,
    teacher: Teacher | None = None,
) -> Classifier:
    """Return the model. A killed run resumes from the data set's cache.

    Args:
        evidence: What `propagate` made of the same plan. A baseline reads none.
        teacher: A larger model to learn from as well, in fine-tuning.
    """
    dataset, device = dataset.at(plan.size), choose_device(plan.device)
    loader = Loader(dataset, _usable(plan, dataset, evidence), device)
    torch.manual_seed(plan.seed)
    fit = (FrozenFit if plan.look else FineTune)(plan, _spec(plan, loader), loader)
    schedule = Schedule(
        steps=plan.steps,
        learning_rate=plan.learning_rate,
        head_boost=fit.head_boost,
        style=plan.fine_tuning.schedule,
    )
    model, guidance = fit.trainee, plan.guidance
    objective = create_objective(
        model,
        guidance.method if guidance else "cnn",
        guidance.alpha if guidance else 0.0,
        plan.fine_tuning.smoothing,
        authors=guidance is not None and guidance.loss == "authors",
    )
    if teacher:
        objective = teacher.added_to(objective, model, device)
    trainer, checkpoints = Trainer(model, objective, schedule, device), Checkpoints(model)

    resume = Resume(dataset.cache_dir, _run_key(plan, loader.evidence, device, teacher))
    if state := resume.load():
        trainer.restore(state["trainer"])
        checkpoints.restore(state["checkpoints"])
        print(f"Resuming from the checkpoint at step {trainer.done}.", flush=True)
    title = f"Training the {'guided' if guidance else 'baseline'} model ({device})"
    for step in trainer.run(_stream(plan, fit.batches, trainer.done), title):
        if step % math.ceil(plan.steps / CHECKS) == 0 or step == plan.steps:
            checkpoints.check(step, trainer.take_losses(), fit.validation())
        resume.offer(lambda: {"trainer": trainer.state(), "checkpoints": checkpoints.state()})
    checkpoints.return_to_chosen()
    finished = fit.finish(checkpoints)
    resume.clear()
    return finished


def _usable(plan: ModelPlan, dataset: Dataset, evidence: Evidence | None) -> Evidence:
    if plan.guidance is None:
        return Evidence.empty(len(dataset), 1, dataset.size)
    assert evidence is not None, "A guided model needs masks."
    return evidence if plan.guidance.propagate else evidence.without_estimates()


def _spec(plan: ModelPlan, loader: Loader) -> Spec:
    dataset = loader.dataset
    return Spec(
        backbone=plan.backbone,
        stages=plan.fine_tuning.stages,
        look=plan.look,
        head=plan.head,
        pooling=plan.fine_tuning.pooling,
        classes=dataset.classes,
        multilabel=dataset.multilabel,
        no_evidence=loader.evidence.summary.no_evidence,
        size=plan.size,
        data_hash=dataset.data_hash,
        settings_hash=plan.key,
    )


def _run_key(plan: ModelPlan, evidence: Evidence, device: Device, teacher: Teacher | None) -> str:
    """One plan gives other masks and steps on another kind of machine, so those count too."""
    machine = str(device), distributed.place().size
    return files.hash_value([plan.key, evidence.digest(), teacher and teacher.name, *machine])


def _stream(plan: ModelPlan, batches: Batches, start: int) -> Iterator[Batch]:
    batch_size, tile = plan.batch_size, plan.fine_tuning.tile
    if tile and not batches.tile:  # About as many pixels a step as tiles would give.
        batch_size = max(4, round(batch_size * tile**2 / math.prod(plan.size)))
    return batches.shuffled(
        batch_size, balance=plan.balance, start=start, share=distributed.place()
    )
