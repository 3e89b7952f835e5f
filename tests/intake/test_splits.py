from collections import Counter

import pytest

from jcnn.intake import splits
from tests.folders import Project, block, photo, save


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path).add_classes(cat=40, dog=20, owl=3)


def counts(found):
    return Counter((name.split("/")[0], split) for name, split in found.items())


def test_each_class_gets_its_shares_and_a_rare_one_reaches_every_split(project):
    found = counts(project.column("split"))
    table = [[found[name, split] for split in splits.SPLITS] for name in ("cat", "dog", "owl")]
    assert table == [[30, 4, 6], [15, 2, 3], [1, 1, 1]]


def test_a_split_never_changes_and_the_record_only_grows(project):
    before, record = project.column("split"), project.record.read_text()
    project.add(*(f"cat/more{i}.png" for i in range(40)))
    after = project.column("split", val_share=0.3)
    assert {name: after[name] for name in before} == before
    assert project.record.read_text().startswith(record)
    assert counts(after)["cat", "val"] == 24


def test_a_split_survives_renames_edits_and_moves(project):
    before = project.column("split")
    names = [name for name in before if name.startswith("cat")]
    for step in ("rename", "edit", "move", "edit and move"):
        for place, name in enumerate(names):
            path = project.images / name
            if "edit" in step:
                save(path, photo(step + name))
            if step == "rename":
                names[place] = f"cat/={place}.png"
            if "move" in step:
                names[place] = f"{'dog' if step == 'move' else 'owl'}/{path.name}"
            path.rename(project.images / names[place])
        after = project.column("split")
        assert [after[name] for name in names] == list(before.values())[:40], step


def test_units_stay_together_and_their_ids_are_written_nowhere(project):
    def convert():
        names = sorted(path.name for path in project.images.rglob("*.png"))
        save(project.labels, "image,patient\n" + "".join(f"{n},MRN9{n[-5]}\n" for n in names))
        return project.convert().manifest

    convert()
    project.add(*(f"dog/late{i}.png" for i in range(10)))
    assert convert().groupby("unit")["split"].nunique().tolist() == [1] * 10
    written = [project.record, *project.out.iterdir()]
    assert not any(b"mrn9" in path.read_bytes().lower() for path in written)


def test_given_splits_win_and_val_is_carved_out_of_train(project):
    names = list(project.column("split"))
    given = {name: "test" if place % 4 == 0 else "train" for place, name in enumerate(names)}
    save(project.labels, "image,split\n" + "".join(f"{n},{s}\n" for n, s in given.items()))
    found = project.column("split")
    assert [found[n] == "test" for n in names] == [given[n] == "test" for n in names]
    assert counts(found)["cat", "val"] > 0
    project.labels.unlink()
    assert project.column("split") == found
    project.record.unlink()
    save(project.labels, "image,split\n" + "".join(f"{n},{s}\n" for n, s in given.items()))
    assert counts(project.column("split"))["cat", "val"] == 4


def test_scarce_masks_go_to_training_until_there_are_enough(project, monkeypatch):
    for name in (*(f"cat{i}" for i in range(30)), "owl0", "owl1", "owl2"):
        save(project.masks / f"{name}.png", block((32, 32), 4, 4, 20, 20))
    drawn = project.convert().manifest.query("annotation == 'pixels'")
    assert Counter(drawn["split"]) == {"train": 31, "val": 1, "test": 1}
    project.record.unlink()
    monkeypatch.setattr(splits, "SCARCE_MASKS", 5)
    assert Counter(project.convert().manifest.query("annotation == 'pixels'")["split"])["test"] > 1


def test_a_name_cannot_become_a_formula(tmp_path):
    project = Project(tmp_path).add_classes(**{"=cat": 3, "dog": 3})
    assert project.column("split") == project.column("split")
    assert "\n=" not in project.record.read_text()
    assert len(project.record.read_text().splitlines()) == 7
