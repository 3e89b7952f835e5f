"""DVC stage: give both models their decision thresholds."""

from jcnn import config, errors, layout
from jcnn.data.dataset import Dataset
from jcnn.plan import MASKS, MasksPlan
from jcnn.training.calibrate import calibrate


def main() -> None:
    recall, plan = config.load(layout.PARAMS).train.recall, MasksPlan.load(layout.PLAN / MASKS)
    dataset = Dataset(layout.DATASET, layout.cache())
    for out in (layout.GUIDED, layout.PLAIN):
        calibrate(layout.TRAINED / out.name, out, dataset, plan, recall)


if __name__ == "__main__":
    with errors.exit_on_error():
        main()
