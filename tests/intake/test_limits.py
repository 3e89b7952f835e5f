import struct
import tracemalloc
import zlib

import numpy as np
import pytest

from jcnn.annotations import limits
from jcnn.errors import DataError
from jcnn.intake.photos import read_fitted
from jcnn.intake.problems import Cause
from tests.folders import Project, exported, photo, save


@pytest.fixture(autouse=True)
def under_a_cap_on_memory():
    tracemalloc.start()
    yield
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100 * 2**20


def png_claiming(path, side):
    content = bytearray(save(path, photo("a")).read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    return save(path, bytes(content))


def sparse(path, size):
    with save(path, b"").open("wb") as file:
        file.truncate(size)
    return path


@pytest.mark.parametrize("side", [12_500, 60_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_too_many_pixels(tmp_path, side):
    [(_, error)] = read_fitted([png_claiming(tmp_path / "a.png", side)], (8, 8))
    assert "limit of 150 megapixels" in str(error)


def test_too_many_voxels(tmp_path):
    header = "NRRD0004\ntype: short\ndimension: 3\nsizes: 4000 4000 4000\nencoding: gzip\n\n"
    pytest.importorskip("nrrd")
    [(_, error)] = read_fitted([save(tmp_path / "a.nrrd", header)], (8, 8))
    assert "limit of 1,000,000,000 voxels" in str(error)


def test_files_that_are_too_large_are_not_even_hashed(tmp_path):
    project = Project(tmp_path).add_classes(cat=1, dog=1)
    sparse(project.images / "cat/huge.png", 50 * limits.FILE_BYTES)
    sparse(project.masks / "huge.json", limits.TEXT_BYTES + 1)
    save(project.masks / "cat0.png", np.eye(32, dtype=bool))
    assert len(project.convert()) == 2
    assert "limit of 4 GiB" in project.problems(Cause.UNREADABLE_IMAGE)[0]
    assert "limit of 1 GiB" in project.problems(Cause.UNREADABLE_ANNOTATION)[0]


def test_runs_that_claim_a_huge_patch(tmp_path):
    project = Project(tmp_path).add("a.png")
    patch = '<mask rle="0,10000000000" left="0" top="0" width="100000" height="100000"/>'
    save(project.masks / "a.xml", f'<annotations><image name="a">{patch}</image></annotations>')
    with pytest.raises(DataError, match="megapixels"):
        exported(project.masks, project.images, tmp_path / "out")


def test_folders_nested_too_deeply(tmp_path):
    with pytest.raises(DataError, match="more than 32 folders deep"):
        Project(tmp_path).add("d/" * 33 + "a.png").convert()
