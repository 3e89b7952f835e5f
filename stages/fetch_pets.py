"""DVC stage: fetch Oxford-IIIT Pets, or take it from a copy on disk."""

from jcnn import config, errors, layout
from jcnn.studies.pets import fetch_pets


def main() -> None:
    fetch_pets(config.load(layout.PARAMS).study.pets, layout.PETS, layout.cache())


if __name__ == "__main__":
    with errors.exit_on_error():
        main()
