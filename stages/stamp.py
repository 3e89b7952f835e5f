"""DVC stage: refuse wrong settings before any work, and record which code will run."""

from jcnn import config, errors, files, layout
from jcnn.intake import inventory
from jcnn.project import problems_page
from jcnn.project.stamp import stamp


def main() -> None:
    settings = config.load(layout.PARAMS)
    with problems_page.showing_stops():
        inventory.check_names(settings.data)
    files.write_json(layout.STAMP, stamp(settings))


if __name__ == "__main__":
    with errors.exit_on_error():
        main()
