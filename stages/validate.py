"""DVC stage: say what was understood, list the problems, and stop where training would be wrong."""

from jcnn import errors, layout
from jcnn.intake import account, output
from jcnn.project import problems_page
from jcnn.report.problems import write_page
from jcnn.validation import suite, verdict


def main() -> None:
    print(account.as_text(output.read_account(layout.DATASET)), end="\n\n", flush=True)
    problems = suite.check(layout.DATASET)
    write_page(problems, layout.DATASET, layout.cache(), problems_page.PAGE)
    verdict.conclude(problems, layout.VALIDATION, problems_page.lasting())


if __name__ == "__main__":
    with errors.exit_on_error():
        main()
