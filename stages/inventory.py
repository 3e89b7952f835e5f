"""DVC stage: hash the user's files, so that later stages run again exactly when those change."""

from jcnn import config, errors, files, layout
from jcnn.intake import inventory
from jcnn.project import problems_page
from jcnn.tracking import readiness


def main() -> None:
    settings, drawn = config.load(layout.PARAMS), layout.home() / layout.DRAWN
    readiness.check(settings, layout.home())  # Here, as this stage runs every time.
    with problems_page.showing_stops():
        taken = inventory.take(settings.data, layout.cache(), drawn)
    files.write_json(layout.INVENTORY, taken.as_json())


if __name__ == "__main__":
    with errors.exit_on_error():
        main()
