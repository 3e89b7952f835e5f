import json

import pandas as pd
import pytest

from jcnn.errors import DataError
from jcnn.intake.problems import Cause
from tests.folders import Project, save


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def read(project, content, **data):
    save(project.add("a.jpg", "b.jpg", "c.jpg").labels, content)
    return list(project.column("labels", **data).values())


@pytest.mark.parametrize(
    "text",
    [
        "image,label,split\na.jpg,cat,train\nb.jpg,cat,val\nc.jpg,None,test\n",
        "\ufeffFile Name;Class;Set\r\na.jpg;cat;Training\r\n;;\r\nb.jpg;Cat ;valid.\r\nc.jpg;None",
        'Pets, 2024\n\nsplit\tlabel\tpath\ntrain\t"cat"\ta.jpg\nval\tcat\tb.jpg\n\tNone\tc.jpg',
        ",image, animal, split\n0,a.jpg, cat, train\n1,b.jpg, cat, val\n2,c.jpg, None,\n",
        "sep=;\nid;image;label;split;note\n1;a.jpg;cat;train;x\n2;b.jpg;cat;val\n3;c.jpg;None",
        "scan_file,label,split\na.jpg,cat,train\nb.jpg,cat,val\nc.jpg,None,\n",
        "Tier;Teil;Bild\ncat;train;a\ncat;val;b\nNone;;c\n",
        "id,label,usage,picture\n7,cat,train,a\n8,cat,val,b\n9,None,,c\nTotal,3,3,\n",
    ],
)
def test_it_is_read_as_people_save_it(project, text):
    assert read(project, text) == [["cat"], ["cat"], ["None"]]
    assert project.column("split")["b.jpg"] == "val"


@pytest.mark.parametrize(
    "text",
    [
        "image,labels\na,dent;rust\nb,rust\nc,\n",
        'image,labels\na,"rust, dent"\nb,rust\nc,\n',
        "image,labels\na,\"['dent', 'rust']\"\nb,['rust']\nc,[]\n",
        "image,rust,dent,age\na,1,1,30\nb,TRUE,0,41\nc,0,0.0,52\n",
        "image,rust,dent\na,1,1\nb,1,-1\nc,-1,-1\n",
        "image,rust,dent\na,x,x\nb,x,\nc,,\n",
        "image,rust,dent\na,1,1\nb,1,0\nc,0,0\nTotal,2,1\n",
    ],
)
def test_several_labels_an_image(project, text):
    assert read(project, text) == [["dent", "rust"], ["rust"], []]


@pytest.mark.parametrize(
    "names", [("cat, tabby", "cat, black", "dog"), ("hot dog", "dog", "a cat")]
)
def test_a_comma_or_space_within_a_name_is_no_separator(project, names):
    text = 'image,label\na,"{}"\nb,"{}"\nc,"{}"\n'.format(*names)
    assert read(project, text) == [[name] for name in names]


@pytest.mark.parametrize(
    ("cells", "separator", "several"),
    [
        (("scab", "rust", "scab rust"), "space", ["rust", "scab"]),
        (("7", "0 5", "5 0"), "space", ["0", "5"]),
        (("7", "1 2", "16 3"), "space", ["16", "3"]),
        (("scab", "rust", "scab+rust"), '"+"', ["rust", "scab"]),
    ],
)
def test_a_cell_that_may_hold_several_labels_is_asked_about(project, cells, separator, several):
    project.write_labels("image,label", zip("abc", cells, strict=True))
    readings = project.readings()
    assert (
        project.column("labels", **readings[f"data.label_separator={separator}"])["c.png"]
        == several
    )
    assert project.convert(**readings["data.label_separator=null"]).classes == sorted(cells)


@pytest.mark.parametrize("cell", ["about 1", "n/a", "-1", "#DIV/0!"])
def test_one_odd_cell_costs_its_image_and_not_its_class(project, cell):
    project.write_labels(
        "image,dent,rust", [(i, i % 2, i // 2 % 2 if i else cell) for i in range(12)]
    )
    dataset = project.convert()
    assert (dataset.classes, len(dataset)) == (["dent", "rust"], 11)
    assert project.problems(Cause.UNCERTAIN_LABEL) == [
        f"0.png: labels.csv, line 2 has {cell!r} under rust"
    ]
    assert "any other cell leaves its image out" in project.understood("Classes")


def test_one_odd_cell_in_a_lone_column_of_0_and_1_is_no_class(project):
    project.write_labels("image,label", [(i, i % 2 if i else "about 1") for i in range(12)])
    assert project.convert().classes == ["0", "1"]
    assert project.problems(Cause.UNCERTAIN_LABEL) == ["0.png: labels.csv, line 2 has 'about 1'"]


def test_many_uncertain_findings_are_asked_about(project):
    rows = [(i, "MF"[i % 2], ["1.0", "0.0", "-1.0", ""][i % 4], int(i % 3 == 0)) for i in range(12)]
    project.write_labels("Path,Sex,Edema,Fracture", rows)
    found = {text: project.convert(**one).targets for text, one in project.readings().items()}
    assert {text: (len(own), own[:, 0].sum()) for text, own in found.items()} == {
        "data.uncertain=leave-out": (9, 3),
        "data.uncertain=present": (12, 6),
        "data.uncertain=absent": (12, 3),
    }


@pytest.mark.parametrize("gap", ["NA", "<NA>", "NULL", "nan"])
def test_a_gap_is_neither_a_class_nor_a_patient(project, gap):
    rows = [(i, "ab"[i % 2] if i else gap, gap if i < 5 else i // 5) for i in range(10)]
    project.write_labels("image,label,patient", rows)
    dataset = project.convert()
    assert (dataset.classes, dataset.manifest["unit"].nunique()) == (["a", "b"], 5)
    assert "4 images have none" in project.understood("Kept together")


def test_a_class_without_a_usable_image_is_named(project):
    project.write_labels("image,label", [(i, "abc"[i % 3]) for i in range(9)])
    for number in (2, 5, 8):
        (project.images / f"{number}.png").unlink()
    project.convert()
    assert project.problems(Cause.CLASS_WITHOUT_IMAGES) == ["c"]


@pytest.mark.parametrize("named", [False, True])
def test_roboflows_file_in_each_split(project, named):
    tables = []
    for split in ("train", "valid", "test"):
        project.add(f"{split}/0.png", f"{split}/1.png")
        text = "filename, cat, dog\n0.png, 1, 0\n1.png, 0, 1\n"
        tables.append(save(project.images / split / "_classes.csv", text))
    rows = project.convert(labels=tables if named else None).manifest
    assert rows["labels"].map(list).tolist() == [["cat"], ["dog"]] * 3
    assert rows["split"].tolist() == ["test", "test", "train", "train", "val", "val"]
    assert project.understood("Left out") == "Nothing."


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_hugging_faces_metadata_wins_over_its_shards(project, suffix):
    rows = [{"file_name": f"shard{i // 2}/{i}.png", "label": "ab"[i % 2]} for i in range(4)]
    project.add(*(row["file_name"] for row in rows))
    table = pd.DataFrame(rows)
    content = {
        "csv": table.to_csv(index=False),
        "jsonl": "\n".join(map(json.dumps, rows)),
        "parquet": table.to_parquet(),
    }
    save(project.images / f"metadata.{suffix}", content[suffix])
    assert project.column("labels") == {row["file_name"]: [row["label"]] for row in rows}


def test_several_files_are_joined_and_their_names_give_the_splits(project):
    paths = [project.root / name for name in ("train.csv", "test.csv", "patients.csv")]
    project.write_labels("image,label", [(i, "ab"[i % 2]) for i in range(8)], paths[0])
    project.write_labels("file,class", [(8, "a"), (9, "b")], paths[1])
    project.write_labels("image,patient", [(i, i // 2) for i in range(10)], paths[2])
    rows = project.convert(labels=paths).manifest
    assert rows["labels"].map(list).tolist() == [["a"], ["b"]] * 5
    assert rows["unit"].tolist() == [i // 2 for i in range(10)]
    assert rows.query("split == 'test'")["image"].tolist() == ["8.png", "9.png"]


def test_a_table_among_class_folders_is_asked_about_only_if_it_disagrees(project):
    names = [f"{pet}/{i}" for pet in ("cat", "dog") for i in range(3)]
    table = project.images / "meta.csv"
    project.write_labels("image,label,unit", [(n, n[0], n[-1]) for n in names], table)
    dataset = project.convert()
    assert (dataset.classes, dataset.manifest["unit"].nunique()) == (["cat", "dog"], 3)

    project.write_labels("image,label", [(name, "xyz"[int(name[-1])]) for name in names], table)
    by_file, by_folders = project.readings().values()
    assert project.convert(**by_file).classes == ["x", "y", "z"]
    assert project.convert(**by_folders).classes == ["cat", "dog"]
    assert project.problems(Cause.UNUSED_FILE) == ["meta.csv"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a.jpg,cat\nb.jpg,dog\n", "no header"),
        ("image,label\n", "no rows"),
        ("image,label\nx,cat\n", "Line 2 has 'x' under image"),
        ("image,colour,kind\na,red,cat\n", "any of colour, kind"),
        ("image,label,split\na,cat,tset\n", "line 2 has the split 'tset'"),
        ("image,label\na,cat,tabby\n", "line 2 has more cells"),
        ("image,label,Label\na,cat,dog\n", "two columns"),
        ('image,label\na,"cat\nb,dog\n', "line 2 opens a quote"),
        ("image,label\na,Kätzchen\n".encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_a_doubt_names_the_file_and_the_cause(project, content, message):
    with pytest.raises(DataError, match=f"labels.csv: .*{message}"):
        read(project, content)


def test_two_files_that_disagree_do_not_make_the_data_multi_label(project):
    paths = [project.root / name for name in ("ann.csv", "bob.csv")]
    for shift, path in enumerate(paths):
        project.write_labels("image,label", [(i, "ab"[(i + shift) % 2]) for i in range(4)], path)
    assert not project.convert(labels=paths).multilabel
    assert project.problems(Cause.TWO_LABELS)[0] == "0.png: ann.csv, line 2; bob.csv, line 2"
