"""DVC stage: train the guided model. With nothing to guide it, the baseline fills its role."""

import shutil

from jcnn import cluster, config, device, errors, files, layout
from jcnn.data.dataset import Dataset
from jcnn.data.evidence import Evidence
from jcnn.plan import GUIDED, ModelPlan
from jcnn.training import distributed
from jcnn.training.train import train


def main() -> None:
    device.keep_freed_memory()
    cluster.use(config.load(layout.PARAMS))
    plan, out = ModelPlan.load(layout.PLAN / GUIDED), layout.TRAINED / layout.GUIDED.name
    if plan.guidance is None:
        with files.atomic(out) as draft:
            shutil.copytree(layout.TRAINED / layout.PLAIN.name, draft)
        return
    with distributed.joined(plan.processes, plan.device, "stages.train") as leads:
        model = train(plan, Dataset(layout.DATASET, layout.cache()), Evidence.load(layout.MASKS))
        if leads:
            model.save(out)


if __name__ == "__main__":
    with errors.exit_on_error():
        main()
