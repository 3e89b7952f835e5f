"""A study's results: results.csv, its plots, and a page with the answer first."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure
from PIL import Image

from jcnn import files, layout
from jcnn.report import html, ranking, worth
from jcnn.report.charts import CURVES, as_png, tidy
from jcnn.report.spreadsheet import write_csv

PLOTTED = {
    "accuracy": "Test accuracy",
    "swapped_accuracy": "Accuracy on other classes' backgrounds",
    "combined_loss": "Combined loss",
}
SHOWN = {
    **PLOTTED,
    "worst_group_accuracy": "Worst group",
    "f1_macro": "Macro F1",
    "auroc": "AUROC",
    "in_mask_share": "In-mask share",
    "new_background_accuracy": "On new backgrounds",
    "new_background_in_mask_share": "In-mask share there",
    "brightness_accuracy": "In other light",
    "brightness_in_mask_share": "In-mask share there",
}
MOST_COMPARED = 8  # Variants whose curves and heatmaps fit side by side.


@dataclass(frozen=True, kw_only=True)
class Results:
    """`table`, `variants` and `folders` have an entry for each finished cell."""

    name: str
    question: str
    table: pd.DataFrame
    keys: list[str]
    variants: list[str]
    folders: list[Path]
    overrides: dict[str, Any]
    constants: list[str]  # The parts of guidance that every guided cell has.
    failed: list[str]

    @property
    def names(self) -> list[str]:
        return [variant or self.name for variant in self.variants]

    def first_folders(self) -> dict[str, Path]:
        """Return each variant's folder for the first seed."""
        first: dict[str, Path] = {}
        for variant, folder in zip(self.variants, self.folders, strict=True):
            first.setdefault(variant or self.name, folder)
        return first


@rc_context({"text.parse_math": False})  # A class may have $ in its name.
def write_results(folder: Path, results: Results) -> list[str]:
    """Write the folder, and return what was found, in sentences."""
    table, trains = results.table, "test_images" in results.table
    write_csv(table, folder / "results.csv")
    firsts, findings = results.first_folders(), []
    compared = firsts if trains and len(firsts) <= MOST_COMPARED else {}
    if trains:
        known = [key for key in PLOTTED if table[key].notna().any()]
        plots = {f"{key}.png": as_png(_plot(results, key)) for key in known}
        if compared:
            plots["curves.png"] = as_png(_curves(compared))
        is_grid = worth.is_grid(table, results.keys)
        findings = worth.mask_worth(table) if is_grid else ranking.compare(table, results.names)
        if results.constants:
            findings.append(
                f"In every guided cell, these stayed on: {', '.join(results.constants)}."
            )
    else:
        plots = {path.name: path.read_bytes() for path in sorted(results.folders[0].glob("*.png"))}
    for name, png in plots.items():
        (folder / name).write_bytes(png)
    page = html.fill(
        "study.html",
        results=results,
        findings=findings,
        plots=plots,
        summary=_summary(results) if trains else _figures(table),
        test_images=int(table["test_images"].max()) if trains else None,
        seeds=sorted(set(table["seed"])),
        heatmaps={name: Image.open(cell / "heatmaps.png") for name, cell in compared.items()},
    )
    files.write_text(folder / "report.html", page)
    return findings


def _summary(results: Results) -> list[list[str]]:
    """Return a heading, then a row a variant: each figure's mean, with its range over seeds."""
    shown = [key for key in SHOWN if key in results.table and results.table[key].notna().any()]
    rows = [[*results.keys, *(SHOWN[key] for key in shown)]]
    for _, cells in results.table.groupby(np.array(results.variants), sort=False):
        values = [
            str(v) if pd.notna(v) else "baseline"
            for v in cells[results.keys].astype(object).iloc[0]
        ]
        rows.append([*values, *(_spread(cells[key].dropna()) for key in shown)])
    return rows


def _spread(values: pd.Series) -> str:
    if values.empty:
        return "–"
    return f"{values.mean():.3f}" + (
        f" ({values.min():.2f}–{values.max():.2f})" * (len(values) > 1)
    )


def _figures(table: pd.DataFrame) -> list[list[str]]:
    """Return a row for each figure of an attribution experiment, with a column a seed."""

    def entry(cell: pd.Series, key: str) -> str:
        if pd.isna(cell[key]):
            return "–"
        low, high = cell.get(f"{key}_low"), cell.get(f"{key}_high")
        return f"{cell[key]:.3g}" + ("" if pd.isna(low) else f" ({low:.3g} to {high:.3g})")

    keys = [key for key in table if key != "seed" and not key.endswith(("_low", "_high"))]
    rows = [[key, *(entry(cell, key) for _, cell in table.iterrows())] for key in keys]
    return [["Figure", *(f"Seed {seed}" for seed in table["seed"])], *rows]


def _plot(results: Results, key: str) -> Figure:
    figure = Figure(figsize=(5.6, 3.6), dpi=130, layout="constrained")
    axes, table = tidy(figure.subplots(), PLOTTED[key]), results.table.astype({key: float})
    if not worth.is_grid(table, results.keys):
        ends = (table.get(f"{key}_{end}", table[key]).astype(float) for end in ("low", "high"))
        reach = [(end - table[key]).abs() for end in ends]  # They keep the axis honest.
        axes.errorbar(table[key], results.names, xerr=reach, fmt="o", alpha=0.7)
        axes.invert_yaxis()
        axes.margins(y=0.15)
        return figure
    for count, cells in table.dropna(subset=key).groupby(worth.MASKS):
        (dots,) = axes.plot(cells[worth.SIZE], cells[key], "o", markersize=4, label=str(count))
        if cells[worth.SIZE].nunique() > 1:
            sizes = np.linspace(cells[worth.SIZE].min(), cells[worth.SIZE].max())
            axes.plot(
                sizes, list(map(worth.Curve.fit(cells, key).at, sizes)), color=dots.get_color()
            )
    axes.set_xlabel("Labelled images")
    figure.legend(title="Masks", frameon=False, loc="outside right upper")
    return figure


def _curves(folders: dict[str, Path]) -> Figure:
    figure = Figure(figsize=(13, 3.2), dpi=130, layout="constrained")
    panels = list(map(tidy, figure.subplots(1, len(CURVES)), CURVES.values()))
    for variant, folder in folders.items():
        history = pd.DataFrame(files.read_json(folder / "model" / layout.MODEL_SPEC)["history"])
        for axes, key in zip(panels, CURVES, strict=True):
            axes.plot(history["step"], history[key], ".-", label=variant)
            axes.set_xlabel("Step")
    panels[0].legend(frameon=False, fontsize=8)
    return figure
