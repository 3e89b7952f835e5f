"""DVC stage: estimate a mask for every image."""

from jcnn import config, device, errors, layout
from jcnn.data.dataset import Dataset
from jcnn.masks.propagate import propagate


def main() -> None:
    device.keep_freed_memory()
    dataset = Dataset(layout.DATASET, layout.cache())
    evidence = propagate(config.load(layout.PARAMS), dataset, layout.cache())
    evidence.save(layout.MASKS)
    print(*evidence.summary.sentences(), sep="\n")


if __name__ == "__main__":
    with errors.exit_on_error():
        main()
