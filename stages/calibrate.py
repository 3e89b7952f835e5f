"""DVC stage: calibrate both models' confidence, familiarity and decision thresholds."""

from jcnn import cluster, config, device, errors, layout
from jcnn.data.dataset import Dataset
from jcnn.plan import Plan
from jcnn.training.calibrate import calibrate


def main() -> None:
    device.keep_freed_memory()
    cluster.use(settings := config.load(layout.PARAMS))
    recall, plan = settings.train.recall, Plan.load(layout.PLAN)
    dataset, no_evidence = Dataset(layout.DATASET, layout.cache()), plan.masks.no_evidence
    for out, own in ((layout.GUIDED, plan.guided), (layout.PLAIN, plan.baseline)):
        calibrate(layout.TRAINED / out.name, out, dataset, own, no_evidence, recall)


if __name__ == "__main__":
    with errors.exit_on_error():
        main()
