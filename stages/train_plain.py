"""DVC stage: train the baseline."""

from jcnn import cluster, config, device, errors, layout
from jcnn.data.dataset import Dataset
from jcnn.plan import BASELINE, ModelPlan
from jcnn.training import distributed
from jcnn.training.train import train


def main() -> None:
    device.keep_freed_memory()
    cluster.use(config.load(layout.PARAMS))
    plan = ModelPlan.load(layout.PLAN / BASELINE)
    with distributed.joined(plan.processes, plan.device, "stages.train_plain") as leads:
        model = train(plan, Dataset(layout.DATASET, layout.cache()))
        if leads:
            model.save(layout.TRAINED / layout.PLAIN.name)


if __name__ == "__main__":
    with errors.exit_on_error():
        main()
