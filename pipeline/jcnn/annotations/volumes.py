"""NIfTI and NRRD volumes, and placing one grid of voxels on another.

Arrays are indexed [slice, row, column]. An affine takes those indices to millimetres towards the
patient's left, back and head, as in DICOM.
"""

from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from jcnn.annotations import limits
from jcnn.errors import DataError

THICK_SLICES = 1.5  # How much wider the spacing along one axis must be for it to hold the slices.
GRID_TOLERANCE = 0.1  # Of a voxel.
# By the axis that is sliced: the directions of slices, rows and columns as radiologists view them.
_VIEWS = {
    0: [(0, 1), (2, -1), (1, 1)],
    1: [(1, 1), (2, -1), (0, 1)],
    2: [(2, 1), (1, 1), (0, 1)],
}


class Misfit(DataError):
    """An annotation was made for an image of another size or geometry."""


def read_geometry(path: Path) -> tuple[tuple[int, ...], np.ndarray]:
    """Return the shape and affine that `read` would, without reading the voxels."""
    shape, affine = _header(path)
    voxels, affine = _as_viewed(np.broadcast_to(0, shape), affine)
    return voxels.shape, affine


def read(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the voxels and affine, turned the same way whatever order the file stores."""
    shape, affine = _header(path)
    if path.suffix.lower() == ".nrrd":
        import nrrd

        voxels = nrrd.read(str(path))[0]
    else:
        voxels = np.asanyarray(_open_nifti(path).dataobj)
    return _as_viewed(voxels.reshape(shape), affine)


def place(
    mask: np.ndarray, affine: np.ndarray, shape: tuple[int, ...], target: np.ndarray
) -> np.ndarray:
    """Return `mask` on the grid that has `shape` and the affine `target`.

    The mask may be stored along other axes, or cropped, but its voxels must be the image's.
    """
    turn, start = locate(mask.shape, affine, shape, target)
    order = np.abs(turn).argmax(axis=0)
    flipped = tuple(np.flatnonzero(turn.sum(axis=0) < 0).tolist())
    mask = np.flip(mask.transpose(order), flipped)
    placed = np.zeros(shape, mask.dtype)
    rows, columns = (slice(s, s + n) for s, n in zip(start[1:], mask.shape[1:], strict=True))
    for index in range(max(0, start[0]), min(shape[0], start[0] + len(mask))):
        placed[index, rows, columns] = mask[index - start[0]]
    return placed


def locate(
    own: tuple[int, ...], affine: np.ndarray, shape: tuple[int, ...], target: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return how a mask's axes follow the image's, and where in the image the mask begins."""
    steps = (np.linalg.inv(affine) @ target)[:3]
    if shape[0] == 1:  # A lone slice has no spacing, only a direction.
        steps[:, 0] /= np.abs(steps[:, 0]).max()
    turn, offset = steps[:, :3].round(), steps[:, 3].round()
    drift = np.abs(steps[:, :3] - turn) @ (np.array(shape) - 1) + np.abs(steps[:, 3] - offset)
    if drift.max() > GRID_TOLERANCE or not np.array_equal(turn @ turn.T, np.eye(3)):
        raise Misfit("it has voxels of another spacing, direction or position than the image's")
    ends = np.array([turn.T @ (corner - offset) for corner in (np.zeros(3), np.array(own) - 1)])
    start, last = ends.min(axis=0).astype(int), ends.max(axis=0)
    beyond = (start < 0) | (last >= shape)
    if beyond[1:].any() or (beyond[0] and shape[0] > 1):
        raise Misfit("it lies partly outside the image")
    return turn, start


def _header(path: Path) -> tuple[tuple[int, ...], np.ndarray]:
    limits.check_bytes(path, limits.FILE_BYTES)
    shape, affine = _nrrd_header(path) if path.suffix.lower() == ".nrrd" else _nifti_header(path)
    if prod(shape[3:]) > 1:
        raise DataError(f"it holds {prod(shape[3:])} volumes. Save each in a file of its own")
    shape = (*shape, 1, 1)[:3]
    limits.check_pixels(*shape)
    if not np.isfinite(affine).all() or not np.linalg.det(affine):
        raise DataError("its header gives no usable geometry")
    return shape, affine


def _open_nifti(path: Path) -> Any:
    import nibabel

    return nibabel.load(path, mmap=False)


def _nifti_header(path: Path) -> tuple[tuple[int, ...], np.ndarray]:
    image = _open_nifti(path)
    return tuple(map(int, image.shape)), np.diag([-1, -1, 1, 1]) @ image.affine


def _nrrd_header(path: Path) -> tuple[tuple[int, ...], np.ndarray]:
    import nrrd

    header = nrrd.read_header(str(path))
    if "data file" in header or "datafile" in header:
        raise DataError("its voxels are in another file. Save it as one .nrrd file")
    shape = tuple(map(int, header["sizes"]))
    affine = np.eye(4)
    if len(shape) <= 3:
        spacings = np.diag(header.get("spacings", np.ones(len(shape))))
        directions = np.asarray(header.get("space directions", spacings), float).T
        affine[: directions.shape[0], : directions.shape[1]] = directions
        origin = header.get("space origin", [0])
        affine[: len(origin), 3] = origin
    space = header.get("space", "").lower()
    right = space.startswith(("right", "ras"))
    anterior = "anterior" in space or space in ("ras", "las")
    return shape, np.diag([-1 if right else 1, -1 if anterior else 1, 1, 1]) @ affine


def _as_viewed(voxels: np.ndarray, affine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Slice along the axis of acquisition where the spacing shows it, and else axially."""
    from nibabel import orientations

    stored = orientations.io_orientation(affine)
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    sliced = 2
    if min(voxels.shape) == 1:
        sliced = int(stored[np.argmin(voxels.shape), 0])
    elif spacing.max() > THICK_SLICES * np.median(spacing):
        sliced = int(stored[spacing.argmax(), 0])
    change = orientations.ornt_transform(stored, np.array(_VIEWS[sliced]))
    viewed = orientations.apply_orientation(voxels, change)
    return viewed, affine @ orientations.inv_ornt_aff(change, voxels.shape)
