"""DVC stage: refuse wrong settings before any work, and record which code will run."""

from jcnn import config, errors, files, layout
from jcnn.project.stamp import stamp


def main() -> None:
    files.write_json(layout.STAMP, stamp(config.load(layout.PARAMS)))


if __name__ == "__main__":
    with errors.exit_on_error():
        main()
