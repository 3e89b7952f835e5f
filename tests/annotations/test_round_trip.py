import contextlib

import numpy as np
import pytest

from jcnn.errors import DataError
from tests.annotations.writers import ANY_SHAPE, BOXES_ONLY, Scene
from tests.folders import agree_to_an_edge_pixel, exported, photo, save

SEEDS = range(8)


def random_scene(rng, polygons):
    height, width = rng.integers(30, 90, 2).tolist()
    extent = np.array([width, height])
    starts = rng.integers(0, extent // 2, (rng.integers(1, 4), 2))
    boxes = [
        [*start.tolist(), *(start + rng.integers(1, extent // 2)).tolist()] for start in starts
    ]
    outlines = []
    for _ in range(polygons):
        angles = np.linspace(0, 2 * np.pi, rng.integers(4, 9), endpoint=False) + rng.random()
        rim = np.column_stack([np.cos(angles), np.sin(angles)]) * rng.uniform(7, 12)
        outlines.append((rng.uniform(12, extent - 12) + rim).round(2).tolist())
    return Scene(height, width, boxes, outlines)


def read_back(write, scene, folder):
    save(folder / "images/scene.png", photo("scene", (scene.height, scene.width)))
    return exported(write(scene, folder / "drawn"), folder / "images", folder / "out")


@pytest.mark.parametrize("write", ANY_SHAPE + BOXES_ONLY)
def test_boxes_come_back_exactly_from_every_format(write, tmp_path):
    for seed in SEEDS:
        scene = random_scene(np.random.default_rng(seed), polygons=0)
        masks, warnings = read_back(write, scene, tmp_path / str(seed))
        assert np.array_equal(masks["scene"], scene.mask), seed
        assert warnings == []


@pytest.mark.parametrize("write", ANY_SHAPE)
def test_polygons_come_back_to_within_an_edge_pixel(write, tmp_path):
    for seed in SEEDS:
        scene = random_scene(np.random.default_rng(seed), polygons=2)
        mask = read_back(write, scene, tmp_path / str(seed))[0]["scene"]
        assert agree_to_an_edge_pixel(mask, scene.mask), seed


def damage(content, rng):
    at = rng.integers(len(content))
    inserts = [b"-", b"99999999", b"1e999", b"NaN", b"null", b"[]", b'"', b"\0", b"\xff", b"\n"]
    match rng.integers(4):
        case 0:
            return content[:at]
        case 1:
            return content[:at] + content[at + rng.integers(1, 12) :]
        case 2:
            return content[:at] + rng.bytes(1) + content[at + 1 :]
    return content[:at] + inserts[rng.integers(len(inserts))] + content[at:]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("write", ANY_SHAPE + BOXES_ONLY)
def test_a_damaged_file_gives_a_mask_or_our_own_error(write, tmp_path):
    rng = np.random.default_rng(0)
    scene = random_scene(rng, polygons=1)
    image = save(tmp_path / "images/scene.png", photo("scene", (scene.height, scene.width)))
    path = write(scene, tmp_path / "drawn")
    whole = path.read_bytes()
    survivors = 0
    for attempt in range(40):
        path.write_bytes(damage(whole, rng))
        with contextlib.suppress(DataError):
            masks, _ = exported(path, image.parent, tmp_path / str(attempt))
            assert masks["scene"].shape == scene.mask.shape
            survivors += 1
    assert survivors < 40
