"""Find the few pictures that each one is worth comparing with, in about n log n."""

from collections.abc import Iterator

import numpy as np
from PIL import Image
from scipy import fft

from jcnn.intake.likeness import TURNS

SIDE = 24
MARGIN = 0.08  # Of each side. Crops differ most at their edges.
WAVES = 12
COARSE_WAVES = 6
SEARCHED = 48
COMPARED = 6
LEAST_SIMILARITY = 0.5
ROWS_AT_ONCE = 256
LEAF, TREES = 2_048, 6  # Up to three leaves' worth of pictures are searched exactly.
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
    nearest, flat = _nearest(_whatever_the_turn(sketches)), sketches.reshape(len(sketches), -1)
    for rows in np.array_split(np.arange(len(sketches)), -(-len(sketches) // ROWS_AT_ONCE)):
        near = nearest[rows]
        turns = np.stack([_turned(sketches[rows], turn) for turn in range(TURNS)], axis=-1)
        fits = flat[near].astype(np.float32) @ turns
        best = np.where(near == rows[:, None], -1, fits.max(-1))
        is_among_best = (-best).argsort(kind="stable").argsort() < COMPARED
        for at, rank in zip(*np.nonzero(is_among_best & (best > LEAST_SIMILARITY)), strict=True):
            yield int(rows[at]), int(near[at, rank]), int(fits[at, rank].argmax())


def _nearest(places: np.ndarray) -> np.ndarray:
    """Return each row's neighbours, among those that share its leaf in any of some random trees.

    In so many dimensions, a k-d tree would visit most rows for each. The trees cut in fixed
    directions, so further pictures change few neighbours, and few pairs are compared anew.
    """
    count, everyone = min(SEARCHED, len(places) - 1), np.arange(len(places))
    if len(places) <= 3 * LEAF:
        return _nearest_among(places, everyone, count)
    nearest = np.empty((len(places), TREES * (count // 3)), np.int32)
    for number, near in enumerate(np.hsplit(nearest, TREES)):
        leaves, tree = [everyone], np.random.default_rng(number)
        while len(leaves[0]) > LEAF:
            heights = places @ np.asarray(tree.normal(size=places.shape[1]), np.float32)
            ordered = (leaf[heights[leaf].argsort()] for leaf in leaves)
            leaves = [half for leaf in ordered for half in np.array_split(leaf, 2)]
        for leaf in leaves:
            near[leaf] = _nearest_among(places, leaf, near.shape[1])
    nearest.sort()
    # A repeat gives way to the row itself, which is never compared.
    np.copyto(nearest[:, 1:], everyone[:, None], "unsafe", nearest[:, 1:] == nearest[:, :-1])
    return nearest


def _nearest_among(places: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    own, nearest = places[rows], []
    halves = (own**2).sum(1) / 2
    for part in np.array_split(np.arange(len(rows)), -(-len(rows) // ROWS_AT_ONCE)):
        distances = halves - own[part] @ own.T  # In the order of the true ones.
        distances[np.arange(len(part)), part] = np.inf
        nearest.append(rows[distances.argpartition(count - 1)[:, :count]])
    return np.sort(np.concatenate(nearest))


def _whatever_the_turn(sketches: np.ndarray) -> np.ndarray:
    """A mirroring only changes the waves' signs, and a quarter turn also swaps their axes."""
    sizes = np.abs(sketches[:, :COARSE_WAVES, :COARSE_WAVES], dtype=np.float32)
    rows, columns = np.triu_indices(COARSE_WAVES)
    pair = sizes[:, rows, columns], sizes[:, columns, rows]
    return np.hstack([np.maximum(*pair), np.minimum(*pair)[:, rows != columns]])


def _turned(sketches: np.ndarray, turn: int) -> np.ndarray:
    """Return the flat sketches of the pictures that `likeness.turned` gives."""
    down, across = np.indices((WAVES, WAVES))
    flipped = sketches * (-1) ** (down * (turn & 1) + across * (turn >> 1 & 1)).astype(np.float32)
    return (flipped.swapaxes(1, 2) if turn & 4 else flipped).reshape(len(sketches), -1)
