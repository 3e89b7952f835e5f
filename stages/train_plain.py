"""DVC stage: train the plain twin."""

from jcnn import config, device, errors, files, layout
from jcnn.data.dataset import Dataset
from jcnn.training import distributed
from jcnn.training.train import train


def main() -> None:
    device.keep_freed_memory()
    settings = config.load(layout.PARAMS)
    with distributed.joined(settings.train, "stages.train_plain") as leads:
        dataset, stamp = Dataset(layout.DATASET, layout.cache()), files.read_json(layout.STAMP)
        model = train(settings, dataset, cache=layout.cache(), stamp=stamp)
        if leads:
            model.save(layout.PLAIN)


if __name__ == "__main__":
    with errors.exit_on_error():
        main()
