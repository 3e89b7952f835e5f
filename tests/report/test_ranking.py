import pandas as pd

from jcnn.report.ranking import compare


def table(swapped):
    columns = {"accuracy": 0.99, "swapped_accuracy": pd.Series(swapped)}
    ends = {"": 0, "_low": -0.03, "_high": 0.01}
    figures = {key + end: value + by for key, value in columns.items() for end, by in ends.items()}
    return pd.DataFrame(figures | {"uses_shortcut": pd.Series(swapped) < 0.5})


def test_swaps_decide_and_only_a_sure_difference_is_named():
    answer, *lines = compare(table([0.97, 0.98, 0.2]), ["alpha=0", "alpha=1", "baseline"])
    assert "that of alpha=1, at 98.0% (95 to 99). Surely worse: baseline, at 20.0%" in answer
    assert "alpha=0" not in answer
    assert lines[2].endswith("flagged in 1 of 1 runs.")


def test_variants_within_the_noise_have_no_winner():
    assert compare(table([0.97, 0.98]), ["a", "b"])[0].startswith("No variant is shown to differ")
