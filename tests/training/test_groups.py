"""A site that goes with the class, and colours the whole picture."""

import numpy as np
import pandas as pd
import pytest

import jcnn
from jcnn.data import groups
from jcnn.training import erasure
from tests import toy
from tests.folders import save

CLASSES = ("cross", "disc")


def photo(label, site, rng):
    """The class shows faintly in the green, and the site strongly in the red."""
    green = 110 + 16 * CLASSES.index(label) + rng.normal(0, 6)
    colour = 70 + 90 * (site == "north") + rng.normal(0, 6), green, 100
    return (rng.normal(0, 12, (toy.SIDE, toy.SIDE, 3)) + colour).clip(0, 255).astype(np.uint8)


def clinic(folder, strays):
    """Write 200 images a class, all from the class's own site but so many."""
    rng, rows = np.random.default_rng(0), []
    for label, sites in zip(CLASSES, (("north", "south"), ("south", "north")), strict=True):
        for number in range(200):
            site, name = sites[number < strays], f"{label}{number}.png"
            save(folder / "images" / name, photo(label, site, rng))
            rows.append((name, label, site))
    pd.DataFrame(rows, columns=["image", "label", "group"]).to_csv(
        folder / "labels.csv", index=False
    )
    (folder / "masks").mkdir()
    return toy.dataset(folder, data__labels=str(folder / "labels.csv"), data__near_copies=False)


@pytest.mark.parametrize("frozen_backbone", [True, False])
def test_by_default_the_site_does_not_tell_the_class(tmp_path, frozen_backbone):
    dataset, rng = clinic(tmp_path, strays=20), np.random.default_rng(1)
    changes = {"train__epochs": 10}
    if frozen_backbone:
        changes["model__backbone"] = toy.transformer_folder(tmp_path / "vit")
    cases = [("cross", "south"), ("disc", "north")] * 60
    paths = [save(tmp_path / f"new/{n}.png", photo(*case, rng)) for n, case in enumerate(cases)]

    def accuracy_at_the_other_site(**more):
        said = jcnn.predict(toy.train(dataset, **changes, **more), paths)["label"]
        return np.mean(said == [label for label, _ in cases])

    balanced = accuracy_at_the_other_site()
    assert balanced > 0.8
    assert balanced > accuracy_at_the_other_site(train__balance_groups=False) + 0.1


def test_the_plan_says_when_the_data_cannot_settle_it(tmp_path):
    def said(name, strays):
        return str(toy.plan(clinic(tmp_path / name, strays)).choices[-1])

    assert "cross comes only from north; disc comes only from south" in said("apart", 0)
    assert said("mixed", 20) == "Groups: balanced. Within each class, every group counts alike."


def test_weights_even_out_a_classs_groups_but_spare_a_stray_image():
    kinds, sites = (
        np.repeat([0, 0, 1, 1], [900, 100, 1, 99]),
        np.repeat([0, 1, 0, 1], [900, 100, 1, 99]),
    )
    cells = groups.cells(kinds, sites)
    shares = np.bincount(cells, groups.weights(kinds, sites, balance=True))
    assert shares == pytest.approx([0.25, 0.25, 0.086, 0.414], abs=0.005)
    assert np.bincount(kinds, groups.weights(kinds, sites, balance=False))[0] == pytest.approx(
        10 / 11
    )


def test_erasure_takes_the_sites_shift_and_leaves_the_classs():
    kinds, sites = np.repeat([0, 0, 1, 1], [9, 1, 1, 9]), np.repeat([0, 1, 0, 1], [9, 1, 1, 9])
    vectors, even = np.stack([kinds, sites], 1).astype(float), np.ones(len(kinds))
    erased = vectors.copy()
    erasure.erase(erased, erasure.group_directions(vectors, kinds, kinds, even))
    assert erased == pytest.approx(vectors)  # A site with one class says nothing of its own shift.
    erasure.erase(erased, erasure.group_directions(vectors, kinds, sites, even))
    assert erased == pytest.approx(vectors * [1, 0])
