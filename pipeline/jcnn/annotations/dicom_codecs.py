"""A pydicom decoder plug-in for what Pillow cannot decode, as pydicom's usual one is GPL.

imagecodecs adds lossless and 12-bit JPEG, and all of JPEG 2000. pydicom tries it last.
"""

from collections.abc import Iterator
from typing import Any

import imagecodecs
import numpy as np
from pydicom import pixels, uid

JPEG = (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1)
JPEG_2000 = (
    uid.JPEG2000Lossless,
    uid.JPEG2000,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.HTJ2K,
)


def iter_pixels(dataset: Any) -> Iterator[np.ndarray]:
    """Yield each frame's stored values, with colour as RGB."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if not _has_decoder(syntax):
        raise ValueError(f"its compression, {syntax.name}, is not read. Save it uncompressed")
    if not syntax.is_compressed:
        yield from pixels.iter_pixels(dataset)
        return
    # pydicom's iterator fails on a compressed frame whose sign it has to correct.
    for index in range(int(dataset.get("NumberOfFrames") or 1)):
        yield pixels.pixel_array(dataset, index=index)


def is_available(syntax: str) -> bool:
    return syntax in JPEG + JPEG_2000


def decode_frame(encoded: bytes, runner: Any) -> bytes:
    if runner.transfer_syntax in JPEG:
        # Naming one colour space twice stops any conversion, which pydicom does itself.
        space = "RGB" if runner.samples_per_pixel == 3 else None
        frame = imagecodecs.jpeg8_decode(encoded, colorspace=space, outcolorspace=space)
    else:
        frame = imagecodecs.jpeg2k_decode(encoded)
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
            runner.set_option("photometric_interpretation", "RGB")
    runner.set_option("planar_configuration", 0)
    return frame.astype(runner.pixel_dtype).tobytes()


def _has_decoder(syntax: uid.UID) -> bool:
    try:
        return pixels.get_decoder(syntax).is_available
    except NotImplementedError:
        return False


for _syntax in JPEG + JPEG_2000:
    pixels.get_decoder(_syntax).add_plugin("imagecodecs", (__name__, "decode_frame"))
