import pytest

from jcnn.errors import DataError
from jcnn.intake import labels_file
from tests.folders import save


def read(tmp_path, content):
    return labels_file.read(save(tmp_path / "labels.csv", content))


@pytest.mark.parametrize(
    "text",
    [
        "image,label,split\na.jpg,cat,train\nb.jpg,cat,val\nc.jpg,None,\n",
        "\ufeffFile Name;Class;Set\r\na.jpg;cat;Training\r\n;;\r\nb.jpg;Cat ;valid\r\nc.jpg;None",
        'Pets, 2024\n\nsplit\tlabel\tpath\ntrain\t"cat"\ta.jpg\nval\tcat\tb.jpg\n\tNone\tc.jpg',
        ",image, animal, split\n0,a.jpg, cat, train\n1,b.jpg, cat, val\n2,c.jpg, None,\n",
        "sep=;\nid;image;label;split;note\n1;a.jpg;cat;train;x\n2;b.jpg;cat;val\n3;c.jpg;None",
        "scan_file,label,split\na.jpg,cat,train\nb.jpg,cat,val\nc.jpg,None,\n",
    ],
)
def test_it_is_read_as_people_save_it(tmp_path, text):
    assert [(row.image, row.labels, row.split) for row in read(tmp_path, text)] == [
        ("a.jpg", ("cat",), "train"),
        ("b.jpg", ("cat",), "val"),
        ("c.jpg", ("None",), None),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "image,labels\na,dent;rust\nb,rust\nc,\n",
        'image,labels\na,"rust, dent"\nb,rust\nc,\n',
        "image,labels\na,\"['dent', 'rust']\"\nb,['rust']\nc,[]\n",
        "image,rust,dent,age\na,1,1,30\nb,TRUE,0,41\nc,0,0.0,52\n",
    ],
)
def test_several_labels_an_image(tmp_path, text):
    assert [row.labels for row in read(tmp_path, text)] == [("dent", "rust"), ("rust",), ()]


def test_a_comma_within_a_name_is_no_separator(tmp_path):
    rows = read(tmp_path, 'image,label\na,"cat, tabby"\nb,"cat, black"\nc,dog\nd,\n')
    assert [row.labels for row in rows] == [("cat, tabby",), ("cat, black",), ("dog",), None]


def test_a_file_may_give_units_alone(tmp_path):
    [row] = read(tmp_path, "image,Patient ID,group\na,P7,old\n")
    assert (row.labels, row.unit, row.group) == (None, "p7", "old")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a.jpg,cat\nb.jpg,dog\n", "no header"),
        ("image,label\n", "no rows"),
        ("image,colour,kind\na,red,cat\n", "which of colour, kind"),
        ("image,label,split\na,cat,tset\n", "line 2 has the split 'tset'"),
        ("image,label\na,cat,tabby\n", "line 2 has more cells"),
        ("image,label,Label\na,cat,dog\n", "two columns"),
        ('image,label\na,"cat\nb,dog\n', "line 2 opens a quote"),
        ("image,label\na,Kätzchen\n".encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_a_doubt_names_the_file_and_the_cause(tmp_path, content, message):
    with pytest.raises(DataError, match=f"labels.csv: .*{message}"):
        read(tmp_path, content)
