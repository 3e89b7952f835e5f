"""DVC stage: hash the user's files, so that later stages run again exactly when those change."""

from jcnn import config, errors, files, layout
from jcnn.intake import inventory


def main() -> None:
    data, drawn = config.load(layout.PARAMS).data, layout.home() / layout.DRAWN
    taken = inventory.take(data, layout.cache(), drawn)
    files.write_json(layout.INVENTORY, taken.as_json())


if __name__ == "__main__":
    with errors.exit_on_error():
        main()
