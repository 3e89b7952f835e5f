"""DVC stage: list the data's problems, and stop where training on would be wrong."""

from jcnn import errors, layout
from jcnn.data.dataset import Dataset
from jcnn.report.problems import write_page
from jcnn.validation import suite, verdict


def main() -> None:
    print(verdict.summarise(Dataset(layout.DATASET, layout.cache())))
    problems = suite.check(layout.DATASET)
    write_page(problems, layout.DATASET, layout.cache(), layout.problems_page())
    verdict.conclude(problems, layout.VALIDATION, layout.problems_page())


if __name__ == "__main__":
    with errors.exit_on_error():
        main()
