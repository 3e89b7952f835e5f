"""DVC stage: estimate a mask for the images."""

from jcnn import cluster, config, device, errors, layout
from jcnn.data.dataset import Dataset
from jcnn.masks.propagate import propagate
from jcnn.plan import MASKS, MasksPlan


def main() -> None:
    device.keep_freed_memory()
    cluster.use(config.load(layout.PARAMS))
    dataset = Dataset(layout.DATASET, layout.cache())
    evidence = propagate(MasksPlan.load(layout.PLAN / MASKS), dataset)
    evidence.save(layout.MASKS)
    print(*evidence.summary.sentences(), sep="\n")


if __name__ == "__main__":
    with errors.exit_on_error():
        main()
