import pandas as pd

from jcnn.report.spreadsheet import write_csv


def test_text_that_would_run_as_a_formula_stays_text(tmp_path):
    table = pd.DataFrame({"image": ["=a.png", "b.png"], "label": ["@SUM(1)", "-1"], "p": [0.5, 1]})
    write_csv(table, tmp_path / "out.csv")
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert lines[1:] == ["./=a.png,'@SUM(1),0.5", "b.png,-1,1"]
