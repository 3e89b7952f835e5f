"""DVC stage: turn images, labels and annotations into one manifest and packed pixels."""

from jcnn import config, errors, layout
from jcnn.intake.convert import convert
from jcnn.intake.external import convert_external
from jcnn.project import problems_page


def main() -> None:
    settings, drawn = config.load(layout.PARAMS), layout.home() / layout.DRAWN
    with problems_page.showing_stops():
        convert(settings, layout.DATASET, layout.cache(), layout.splits_record(), drawn)
        for remark in convert_external(settings, layout.DATASET, layout.EXTERNAL, layout.cache()):
            print(remark)


if __name__ == "__main__":
    with errors.exit_on_error():
        main()
