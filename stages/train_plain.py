"""DVC stage: train the plain twin."""

from jcnn import config, device, errors, layout
from jcnn.data.dataset import Dataset
from jcnn.training.train import train


def main() -> None:
    device.keep_freed_memory()
    dataset = Dataset(layout.DATASET, layout.cache())
    train(config.load(layout.PARAMS), dataset).save(layout.PLAIN)


if __name__ == "__main__":
    with errors.exit_on_error():
        main()
