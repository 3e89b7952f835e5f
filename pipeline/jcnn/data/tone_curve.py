"""The `robust` grey scale: from any range of values to 8 bits, unmoved by a few pixels.

The bulk of the values is spread evenly over most of the 256 levels. What lies beyond it is
squeezed into the rest and not clipped, so a small lesion still stands out, with its shades.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

BORDER = 1 / 8  # Of each side. Markers and captions lie there, so it sets no scale.
OUTLYING_SHARE = 0.02  # Of the other pixels, at each end.
# In widths of the bulk: the room that is kept below and above it, and how far its tails reach.
ROOM_BELOW, ROOM_ABOVE, REACH = 1 / 8, 1 / 4, 32
MOST_SAMPLES = 2**20
TAIL_POINTS = 33


@dataclass(frozen=True)
class ToneCurve:
    """A rising curve through the points (`values`, `levels`)."""

    values: np.ndarray
    levels: np.ndarray

    @classmethod
    def fit(cls, slices: np.ndarray, white: int | None = None) -> Self:
        """Return the one curve for all the slices.

        Args:
            slices: (slices, height, width) or (slices, height, width, channels).
            white: The highest value that an unsigned type can hold. No room is kept outside the
                type's range, so an image that fills it comes out like its 8-bit copy.
        """
        low, high = _bulk(slices)
        width = high - low
        floor, ceiling = (0, white) if white else (-np.inf, np.inf)
        below, room_below = _tail(ROOM_BELOW * width, min(REACH * width, low - floor))
        above, room_above = _tail(ROOM_ABOVE * width, min(REACH * width, ceiling - high))
        levels = np.concatenate([-room_below[::-1], width + room_above]) + room_below[-1]
        return cls(np.concatenate([low - below[::-1], high + above]), 255 * levels / levels[-1])

    def __call__(self, values: np.ndarray) -> np.ndarray:
        levels = np.interp(values, self.values, self.levels)
        return np.nan_to_num(levels, copy=False).round(out=levels).astype(np.uint8)


def to_bytes(image: np.ndarray, white: int | None = None) -> np.ndarray:
    """Scale one grey or colour image by its own curve."""
    return ToneCurve.fit(image[None], white)(image)


def _bulk(slices: np.ndarray) -> tuple[float, float]:
    """Return the range that holds all but the outlying values, which is never empty."""
    top, left = (int(BORDER * side) for side in slices.shape[1:3])
    middle = slices[:, top : -top or None, left : -left or None]
    step = 1 + int((middle.size / MOST_SAMPLES) ** 0.5)
    sample = _finite(middle[:, ::step, ::step])
    if not sample.size:
        return 0, 1
    low = float(np.quantile(sample, OUTLYING_SHARE, method="lower"))
    high = float(np.quantile(sample, 1 - OUTLYING_SHARE, method="higher"))
    if low < high:
        return low, high
    # On an even ground, the fainter of the things that lie on it set the scale.
    marks = _finite(middle[middle != low]) - low
    if not marks.size:
        return low, low + 1
    mark = float(np.quantile(np.abs(marks), 0.25, method="lower"))
    return (low, low + mark) if marks.max() > 0 else (low - mark, low)


def _tail(room: float, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """Return distances from the bulk, up to `reach`, and where within `room` each one lands.

    The tail starts at the slope of the bulk, and flattens about as a logarithm does.
    """
    if reach <= 0:
        return np.zeros(1), np.zeros(1)
    room, shares = min(room, reach), np.linspace(0, 1, TAIL_POINTS)
    return room * shares * (reach / room) ** shares, room * shares


def _finite(values: np.ndarray) -> np.ndarray:
    return values[np.isfinite(values)].astype(np.float64)
