"""Find the few pictures that each one is worth comparing with, in about n log n."""

from collections.abc import Iterator

import numpy as np
from PIL import Image
from scipy import fft
from scipy.spatial import KDTree

from jcnn.intake.likeness import TURNS

SIDE = 24
MARGIN = 0.08  # Of each side. Crops differ most at their edges.
WAVES = 12
COARSE_WAVES = 6
SEARCHED = 48
COMPARED = 6
LEAST_SIMILARITY = 0.5
ROWS_AT_ONCE = 1024
# The DCT's first rows. Higher frequencies are weaker in photos, and would otherwise have no say.
_DCT = fft.dct(np.eye(SIDE), axis=0, norm="ortho")[:WAVES]
_GAINS = np.hypot(*np.indices((WAVES, WAVES)))


def sketch(picture: np.ndarray) -> np.ndarray:
    """Return the lowest frequencies of a `log_brightness` picture, (WAVES, WAVES), of length 1."""
    height, width = picture.shape
    box = MARGIN * width, MARGIN * height, (1 - MARGIN) * width, (1 - MARGIN) * height
    small = np.asarray(
        Image.fromarray(picture).resize((SIDE, SIDE), Image.Resampling.BILINEAR, box)
    )
    waves = _DCT @ small @ _DCT.T * _GAINS
    return (waves / (np.linalg.norm(waves) + 1e-3)).astype(np.float32)


def candidates(sketches: np.ndarray) -> Iterator[tuple[int, int, int]]:
    """Yield pairs of rows, each with the turn that makes the first like the second."""
    if len(sketches) < 2:
        return
    places, flat = _whatever_the_turn(sketches), sketches.reshape(len(sketches), -1)
    tree, count = KDTree(places), min(SEARCHED + 1, len(sketches))
    for start in range(0, len(sketches), ROWS_AT_ONCE):
        rows = np.arange(start, min(start + ROWS_AT_ONCE, len(sketches)))
        _, near = tree.query(places[rows], count, eps=1, workers=-1)
        turns = np.stack([_turned(sketches[rows], turn) for turn in range(TURNS)], axis=-1)
        fits = flat[near] @ turns
        best = np.where(near == rows[:, None], -1, fits.max(-1))
        is_among_best = (-best).argsort(kind="stable").argsort() < COMPARED
        for at, rank in zip(*np.nonzero(is_among_best & (best > LEAST_SIMILARITY)), strict=True):
            yield int(rows[at]), int(near[at, rank]), int(fits[at, rank].argmax())


def _whatever_the_turn(sketches: np.ndarray) -> np.ndarray:
    """A mirroring only changes the waves' signs, and a quarter turn also swaps their axes."""
    sizes = np.abs(sketches[:, :COARSE_WAVES, :COARSE_WAVES])
    rows, columns = np.triu_indices(COARSE_WAVES)
    pair = sizes[:, rows, columns], sizes[:, columns, rows]
    return np.hstack([np.maximum(*pair), np.minimum(*pair)[:, rows != columns]])


def _turned(sketches: np.ndarray, turn: int) -> np.ndarray:
    """Return the flat sketches of the pictures that `likeness.turned` gives."""
    down, across = np.indices((WAVES, WAVES))
    flipped = sketches * (-1) ** (down * (turn & 1) + across * (turn >> 1 & 1)).astype(np.float32)
    return (flipped.swapaxes(1, 2) if turn & 4 else flipped).reshape(len(sketches), -1)
