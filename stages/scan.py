"""DVC stage: find what tells the class in the data, but is not the object."""

from jcnn import cluster, config, device, errors, layout
from jcnn.data.dataset import Dataset
from jcnn.shortcuts.scan.sources import scan_dataset


def main() -> None:
    device.keep_freed_memory()
    cluster.use(settings := config.load(layout.PARAMS))
    scan = scan_dataset(settings, Dataset(layout.DATASET, layout.cache()))
    scan.save(layout.SCAN)
    print(scan.headline(), *(finding.sentence() for finding in scan.alarms), sep="\n")


if __name__ == "__main__":
    with errors.exit_on_error():
        main()
