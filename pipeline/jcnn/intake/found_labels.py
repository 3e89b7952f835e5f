"""Labels files that lie among the images, as Roboflow and Hugging Face export them."""

from pathlib import Path

from jcnn.annotations import box_csv, via
from jcnn.annotations.tables import LABEL_COLUMNS
from jcnn.config import DataSettings
from jcnn.errors import DataError
from jcnn.intake import labels_file
from jcnn.intake.questions import Question, setting
from jcnn.intake.roles import File
from jcnn.intake.survey import Survey

EXPORTED = ("_classes.csv", "metadata.csv", "metadata.jsonl", "metadata.parquet")


def find(survey: Survey, data: DataSettings) -> list[File]:
    """Return the tables that describe the images. Ask if they are not parts of one table."""
    headers = {file: names for file in survey.tables if (names := _header(file, survey, data))}
    if exported := [file for file in headers if is_exported(file)]:
        return exported
    widest = max(headers.values(), key=len, default=set())
    if any(not names <= widest for names in headers.values()):
        readings = {use([file]): f"If it is {file.name}" for file in headers}
        raise Question(
            "Several tables among the images may be the labels file.",
            {use(list(headers)): "If all of them are", use([]): "If none is"} | readings,
        )
    return list(headers)


def is_exported(file: File) -> bool:
    return Path(file.path).name in EXPORTED


def use(files: list[File]) -> str:
    """Return the setting that names these labels files."""
    paths = [file.path for file in files]
    return setting("data.labels", paths[0] if len(paths) == 1 else paths)


def _header(file: File, survey: Survey, data: DataSettings) -> set[str]:
    """Return a table's columns, or nothing if it is no labels file of these images."""
    path = Path(file.path)
    find = labels_file.finder(path, survey, data)
    try:
        table, at = labels_file.open_table(path, find, data)
    except DataError:
        if is_exported(file):
            raise
        return set()
    if box_csv.is_header(table.header) or via.is_header(table.header):
        return set()
    # A form for answers, such as Kaggle's sample_submission.csv, has the same in every row.
    answers = {(*row[:at], *row[at + 1 :]) for row in table.rows.values()}
    is_form = len(answers) == 1 and not is_exported(file)
    named = sum(bool(find(row[at])) for row in table.rows.values())
    has_labels = is_exported(file) or table.column(LABEL_COLUMNS) is not None
    fits = named > 0 if has_labels else 2 * named > min(len(table.rows), len(survey.images))
    return set(table.header) if fits and not is_form else set()
