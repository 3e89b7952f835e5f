"""What the pages' charts share."""

import io

from matplotlib.axes import Axes
from matplotlib.figure import Figure

CURVES = {
    "class_loss": "Cross-entropy in training",
    "mask_loss": "Guidance loss in training",
    "val_accuracy": "Validation accuracy, balanced",
    "val_brier": "Validation Brier score, which decides",
}


def as_png(figure: Figure) -> bytes:
    """Leave matplotlib's version out, so that the same chart gives the same bytes."""
    figure.savefig(png := io.BytesIO(), format="png", metadata={"Software": None})
    return png.getvalue()


def tidy(axes: Axes, title: str = "") -> Axes:
    axes.set_title(title, fontsize=10, loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    return axes
