"""How surely two pictures show one item: under another exposure, cropped, mirrored or turned.

Items of one kind share their outline and shading. Only one item has the same fine detail, such as
grain and scratches, in every part of the picture.
"""

from collections.abc import Iterator

import numpy as np
from PIL import Image
from scipy import fft, ndimage

SIDE = 72
MOST_SHIFT = 11  # In pixels of SIDE.
MOST_CROP = np.log(1.5)  # Of the ratio of two crops' sides.
ZOOMS = (1.0, 0.94, 1.06)
BLOCKS = 3
DARK = 8.0  # In grey levels. It keeps the noise in black areas from looking like detail.
FAINT = 0.004  # As a ratio of brightness. Detail below this is left faint.
LEAST_ENERGY = 0.1
WAVE_CAP = 0.8  # The quantile of a picture's waves that none may exceed.
TURNS = 8


def log_brightness(pixels: np.ndarray) -> np.ndarray:
    """Return a grey picture to which another exposure only adds a constant."""
    return np.log(np.asarray(Image.fromarray(pixels).convert("F")) + DARK)


def turned(array: np.ndarray, turn: int) -> np.ndarray:
    """Return one of the eight mirrorings and quarter turns of the last two axes."""
    flipped = array[..., :: -1 if turn & 1 else 1, :: -1 if turn & 2 else 1]
    return flipped.swapaxes(-1, -2) if turn & 4 else flipped


def agree(first: np.ndarray, second: np.ndarray, ratio: float, least: float) -> bool:
    """Tell whether two pictures' detail has a correlation above `least` in every part.

    Args:
        first, second: From `log_brightness`, turned alike.
        ratio: The second file's longer side over the first's.
    """
    size = np.array(first.shape) * SIDE / max(first.shape)
    own = _detail(first, size)
    sizes = _sizes(size, np.array(second.shape) * SIDE / max(second.shape) * ratio)
    return any(_least_correlation(*_aligned(own, _detail(second, one))) > least for one in sizes)


def _sizes(first: np.ndarray, second: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the sizes at which the second picture may show things as large as the first does."""
    yield first  # It was resized.
    if np.abs(second - first).max() >= 0.5 and np.abs(np.log(second / first)).max() < MOST_CROP:
        yield from (second * zoom for zoom in ZOOMS)  # It was cropped, and perhaps resized too.


def _detail(picture: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Return the fine detail, about equally strong everywhere, so that no edge outweighs it."""
    height, width = np.maximum(size.round().astype(int), 2 * BLOCKS)
    small = np.asarray(Image.fromarray(picture).resize((width, height), Image.Resampling.BILINEAR))
    fine = small - ndimage.uniform_filter(small, 5)
    even = fine / np.sqrt(ndimage.uniform_filter(fine**2, 7).clip(0) + FAINT**2)
    # Stripes and weaves match wherever their spacing does, so the strongest waves are cut down.
    waves = fft.rfft2(even)
    sizes = np.abs(waves) + 1e-9
    cap = np.sort(sizes, axis=None)[int(WAVE_CAP * sizes.size)]  # np.quantile takes far longer.
    capped = fft.irfft2(waves * np.minimum(1, cap / sizes), even.shape)
    return capped * even.std() / (capped.std() + 1e-9)


def _aligned(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut both to where they overlap, at the small shift that fits best."""
    shape = [
        fft.next_fast_len(int(n) + MOST_SHIFT, True) for n in np.maximum(first.shape, second.shape)
    ]
    fits = fft.irfft2(fft.rfft2(first, shape) * fft.rfft2(second, shape).conj(), shape)
    centred = np.subtract(first.shape, second.shape) // 2
    rows, columns = (np.arange(-MOST_SHIFT, MOST_SHIFT + 1) + middle for middle in centred)
    near = fits.take(rows, 0, mode="wrap").take(columns, 1, mode="wrap")
    row, column = np.unravel_index(near.argmax(), near.shape)
    down, right = rows[row], columns[column]
    first, second = (
        first[max(down, 0) :, max(right, 0) :],
        second[max(-down, 0) :, max(-right, 0) :],
    )
    height, width = np.minimum(first.shape, second.shape)
    return first[:height, :width], second[:height, :width]


def _least_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Blocks that are blank in both say nothing, either way."""
    height, width = (side // BLOCKS for side in first.shape)
    if not height or not width:
        return 0.0

    def means(values: np.ndarray) -> np.ndarray:
        blocks = values[: BLOCKS * height, : BLOCKS * width].reshape(BLOCKS, height, BLOCKS, width)
        return blocks.mean((1, 3))

    shared, energy = means(first * second), means(first**2 + second**2) / 2
    has_detail = energy > LEAST_ENERGY
    return float((shared[has_detail] / energy[has_detail]).min()) if has_detail.any() else 0.0
