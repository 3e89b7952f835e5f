"""What the pages' charts share."""

import io

from matplotlib.figure import Figure


def as_png(figure: Figure) -> bytes:
    """Leave matplotlib's version out, so that the same chart gives the same bytes."""
    figure.savefig(png := io.BytesIO(), format="png", metadata={"Software": None})
    return png.getvalue()
