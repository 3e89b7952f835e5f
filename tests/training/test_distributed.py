"""Two gloo processes under real torchrun. This file is also the program that they run."""

import subprocess
import sys

import pytest
import torch

from jcnn.data.batches import Batch
from jcnn.device import Device
from jcnn.models.classifier import Classifier
from jcnn.models.spec import Spec
from jcnn.training import distributed
from jcnn.training.loop import Schedule, Trainer
from jcnn.training.objectives import create_objective

# timm's EfficientNets have batch norms of their own kind, which hold the activation.
CASES = [("jcnn-c", "small"), ("jcnn-f", "small"), ("gain", "small"), ("cnn", "test_efficientnet")]


def after_one_step(method, backbone):
    """Return the gradients and batch statistics. Only the first process has masked samples."""
    torch.manual_seed(0)
    head = "feature-maps" if method == "jcnn-f" else "class-maps"
    model = Classifier(Spec(backbone=backbone, head=head, classes=["a", "b"], size=(16, 16)))
    masks = torch.zeros(8, 1, 16, 16, dtype=torch.bool)
    masks[0, :, :8], masks[2, :, 4:, 4:], masks[6, :, :, :8] = True, True, True
    whole = Batch(torch.rand(8, 3, 16, 16), torch.eye(2).bool()[[0, 0, 1, 1, 0, 1, 1, 0]], masks)
    rank, size = distributed.place()
    objective = create_objective(model, method, alpha=1.0)
    exact = Device(torch.device("cpu"), torch.float32)
    trainer = Trainer(model, objective, Schedule(steps=1, learning_rate=0), exact)
    trainer.step(Batch(*(part[rank::size] for part in whole[:3])))
    statistics = [buffer for buffer in model.buffers() if buffer.is_floating_point()]
    return [*(parameter.grad for parameter in model.parameters()), *statistics]


@pytest.fixture(scope="module")
def of_two(tmp_path_factory):
    folder = tmp_path_factory.mktemp("distributed")
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    subprocess.run([*launch, "--local-addr=127.0.0.1", __file__, folder], check=True, timeout=300)
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)]


@pytest.mark.parametrize("case", CASES)
def test_two_processes_have_the_gradients_of_one(of_two, case):
    for results in of_two:
        torch.testing.assert_close(results[case], after_one_step(*case), rtol=1e-3, atol=1e-5)


if __name__ == "__main__":
    with distributed.joined(2, "cpu", __name__):
        results = {case: after_one_step(*case) for case in CASES}
        torch.save(results, f"{sys.argv[1]}/{distributed.place().rank}.pt")
