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
    shape, affine, count = _header(path)
    _require_one(count)
    voxels, affine = _as_viewed(np.broadcast_to(0, shape), affine)
    return voxels.shape, affine


def read(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the voxels and affine, turned the same way whatever order the file stores."""
    _require_one(_header(path)[2])
    [voxels], affine = read_layers(path)
    return voxels, affine


def read_layers(path: Path) -> tuple[list[np.ndarray], np.ndarray]:
    """As `read`, for a file that may hold several volumes on one grid."""
    shape, affine, count = _header(path)
    if path.suffix.lower() == ".nrrd":
        import nrrd

        voxels, header = nrrd.read(str(path))
        voxels = np.moveaxis(voxels, _list_axis(header), -1) if voxels.ndim == 4 else voxels
    else:
        voxels = np.asanyarray(_open_nifti(path).dataobj)
    layers = np.moveaxis(voxels.reshape(*shape, count), -1, 0)
    viewed = [_as_viewed(layer, affine) for layer in layers]
    return [layer for layer, _ in viewed], viewed[0][1]


def check_fits_a_picture(path: Path) -> None:
    """Refuse a mask for an image without geometry, unless it lies as ITK would have put it.

    ITK runs a picture's x, y and pages along the patient's axes, from the origin. Under another
    affine, such as nibabel's identity, the voxels could be meant in any order.
    """
    shape, stored, _ = _header(path)
    _, viewed = _as_viewed(np.broadcast_to(0, shape), stored)
    directions = np.sign(viewed[:3, :3].round(6))
    is_axial = np.array_equal(directions, np.eye(3)[::-1])
    is_unturned = (np.diag(stored)[:3] > 0)[np.array(shape) > 1].all()
    if not (is_axial and (is_unturned or np.allclose(viewed[:3, 3], 0, atol=1e-3))):
        raise Misfit(
            "its image has no place in a patient, so which way up the mask lies is not clear. "
            "Save it as a PNG or TIFF, or from ITK-SNAP or 3D Slicer with the image open"
        )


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


def _require_one(count: int) -> None:
    if count > 1:
        raise DataError(f"it holds {count} volumes. Save each in a file of its own")


def _header(path: Path) -> tuple[tuple[int, ...], np.ndarray, int]:
    """Return the stored shape and affine of a volume, and how many the file holds."""
    limits.check_bytes(path, limits.FILE_BYTES)
    shape, affine = _nrrd_header(path) if path.suffix.lower() == ".nrrd" else _nifti_header(path)
    shape, count = (*shape, 1, 1)[:3], prod(shape[3:])
    limits.check_pixels(shape[0], shape[1], shape[2] * count)
    if not np.isfinite(affine).all() or not np.linalg.det(affine):
        raise DataError("its header gives no usable geometry")
    return shape, affine, count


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
    sizes = list(map(int, header["sizes"]))
    axes = list(range(len(sizes)))
    if len(sizes) == 4:
        axes.append(axes.pop(_list_axis(header)))
    shape, affine = tuple(sizes[axis] for axis in axes), np.eye(4)
    if len(sizes) <= 4:
        spacings = np.diag(header.get("spacings", np.ones(len(sizes))))[:, axes[:3]]
        directions = np.asarray(header.get("space directions", spacings), float)[axes[:3]].T
        affine[: directions.shape[0], : directions.shape[1]] = directions
        origin = header.get("space origin", [0])
        affine[: len(origin), 3] = origin
    space = header.get("space", "").lower()
    right = space.startswith(("right", "ras"))
    anterior = "anterior" in space or space in ("ras", "las")
    return shape, np.diag([-1 if right else 1, -1 if anterior else 1, 1, 1]) @ affine


def _list_axis(header: dict[str, Any]) -> int:
    """Return the one of four axes that has no direction in space."""
    directions = np.asarray(header.get("space directions", [[np.nan]]), float)
    return int(np.isnan(directions).any(axis=1).argmax())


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
