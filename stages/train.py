"""DVC stage: train the guided model. With nothing to guide it, the plain twin fills its role."""

from jcnn import config, device, errors, layout
from jcnn.data.dataset import Dataset
from jcnn.data.evidence import Evidence
from jcnn.models.classifier import load_model
from jcnn.training.train import is_guided, train


def main() -> None:
    device.keep_freed_memory()
    settings, evidence = config.load(layout.PARAMS), Evidence.load(layout.MASKS)
    if is_guided(settings, evidence):
        model = train(settings, Dataset(layout.DATASET, layout.cache()), evidence)
    else:
        model = load_model(layout.PLAIN)
    model.save(layout.GUIDED)


if __name__ == "__main__":
    with errors.exit_on_error():
        main()
