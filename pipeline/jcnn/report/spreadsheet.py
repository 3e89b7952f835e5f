"""CSV files in which users' text stays text when a spreadsheet opens them."""

import re
from pathlib import Path

import pandas as pd

from jcnn import files

FORMULA = re.compile(r"^(?![+-]?[\d.]*$)(?=[=+\-@\t\r])")  # Plain signed numbers are harmless.


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write the table. A path that would start a formula gains `./`, other text an apostrophe."""
    texts = {
        name: column.str.replace(FORMULA, "./" if name == "image" else "'", regex=True)
        for name, column in table.items()
        if pd.api.types.is_string_dtype(column)
    }
    with files.atomic(path) as draft:
        table.assign(**texts).to_csv(draft, index=False, float_format="%.6g")
