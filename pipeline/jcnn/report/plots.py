"""Charts for the report, and the tables behind `dvc plots`."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jcnn import files, layout
from jcnn.evaluation.evaluate import Evaluation, Result
from jcnn.intervals import proportion
from jcnn.report.charts import CURVES, as_png, tidy
from jcnn.report.spreadsheet import write_csv

CONFIDENCE_BANDS = (0.5, 0.7, 0.9, 0.97)
COLOURS = {"guided": "#0b7285", "baseline": "#c2571a"}


def write_dvc_plots(evaluation: Evaluation, folder: Path) -> None:
    targets = evaluation.loader.dataset.targets[evaluation.rows]
    with files.atomic(folder) as draft:
        images = evaluation.loader.dataset.manifest["image"].to_numpy()[evaluation.rows]
        for path, result in (
            (layout.GUIDED, evaluation.guided),
            (layout.PLAIN, evaluation.baseline),
        ):
            name = result.model.spec.name
            answers = {"truth": list(map(name, targets)), "answer": list(map(name, result.answers))}
            write_csv(pd.DataFrame(answers | {"image": images}), draft / path.name / "answers.csv")
            write_csv(_history(result), draft / path.name / "curves.csv")


def training_curves(results: dict[str, Result]) -> bytes:
    """Return a PNG. A ring marks the checkpoint that was kept."""
    curves = {key: title for key, title in CURVES.items() if key != "mask_loss" or len(results) > 1}
    figure = Figure(figsize=(3.3 * len(curves), 2.6), dpi=150)
    figure.subplots_adjust(left=0.05, right=0.99, bottom=0.18, top=0.88, wspace=0.25)
    for axes, (key, title) in zip(figure.subplots(1, len(curves)), curves.items(), strict=True):
        for role, result in results.items():
            if key == "mask_loss" and role == "baseline":
                continue
            line, colour = _history(result).set_index("step")[key], COLOURS[role]
            axes.plot(line, ".-", color=colour, label=role)
            chosen = line.loc[[result.model.spec.chosen_step]]
            axes.plot(chosen, "o", color=colour, markersize=9, fillstyle="none")
        tidy(axes, title).set_xlabel("Step")
    figure.axes[0].legend(frameon=False)
    return as_png(figure)


def reliability(results: dict[str, Result]) -> bytes:
    """Return a PNG of the test images' accuracy in each band of confidence."""
    figure = Figure(figsize=(4.2, 3.2), dpi=130, layout="constrained")
    axes = tidy(figure.subplots())
    axes.plot([0, 1], [0, 1], color="grey", linewidth=0.6)
    for role, result in results.items():
        confidence, right = result.confidence_and_outcome
        bands = np.digitize(confidence, CONFIDENCE_BANDS)
        members = [bands == band for band in np.unique(bands)]
        value, low, high = np.array([proportion(right[own]) for own in members]).T
        means, reach = (
            [confidence[own].mean() for own in members],
            np.abs([value - low, high - value]),
        )
        axes.errorbar(
            means, value, reach, fmt="o-", color=COLOURS[role], label=role, elinewidth=0.6
        )
    axes.set(xlabel="Confidence", ylabel="Share of right answers")
    axes.legend(frameon=False, loc="upper left")
    return as_png(figure)


def _history(result: Result) -> pd.DataFrame:
    return pd.DataFrame([check.model_dump() for check in result.model.spec.history])
