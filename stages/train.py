"""DVC stage: train the guided model. With nothing to guide it, the plain twin fills its role."""

from jcnn import config, device, errors, files, layout
from jcnn.data.dataset import Dataset
from jcnn.data.evidence import Evidence
from jcnn.models.classifier import load_model
from jcnn.training import distributed
from jcnn.training.train import is_guided, train


def main() -> None:
    device.keep_freed_memory()
    settings, evidence = config.load(layout.PARAMS), Evidence.load(layout.MASKS)
    if not is_guided(settings, evidence):
        load_model(layout.PLAIN).save(layout.GUIDED)
        return
    with distributed.joined(settings.train, "stages.train") as leads:
        dataset, stamp = Dataset(layout.DATASET, layout.cache()), files.read_json(layout.STAMP)
        model = train(settings, dataset, evidence, cache=layout.cache(), stamp=stamp)
        if leads:
            model.save(layout.GUIDED)


if __name__ == "__main__":
    with errors.exit_on_error():
        main()
