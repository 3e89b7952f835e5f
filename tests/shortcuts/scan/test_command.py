from pathlib import Path

import pytest
from PIL import Image
from typer.testing import CliRunner

from jcnn import files
from jcnn.cli.main import app
from jcnn.errors import JcnnError
from tests import scanning


def scan(folder, *options):
    arguments = ["scan", f"--images={folder / 'images'}", "--set=model.pretrained=false", *options]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).output


def test_it_tells_shows_and_saves_its_findings_and_leaves_the_images_alone(tmp_path):
    nasty = "<img src=x onerror=alert(1)>"
    carriers = scanning.write(tmp_path, scanning.tag, sizes=(32, 32))
    scanning.write_labels(tmp_path, label=lambda label, _: nasty if label == "a" else label)
    before = files.hash_folder(tmp_path / "images")
    outputs = f"--json={tmp_path / 'out/scan.json'}", f"--report={tmp_path / 'out/scan.html'}"
    said = scan(tmp_path, f"--labels={tmp_path / 'labels.csv'}", *outputs)
    assert "120 are used" in said
    assert f"ALARM  A mark at the top right goes with {nasty}" in said
    first = files.read_json(tmp_path / "out/scan.json")["findings"][0]
    assert (first["kind"], first["label"], first["alarm"]) == ("mark", nasty, True)
    assert set(map(Path, first["images"])) == {tmp_path / "images" / name for name in carriers}
    page = (tmp_path / "out/scan.html").read_text()
    assert page.count("data:image/jpeg") >= 8
    assert nasty not in page
    assert files.hash_folder(tmp_path / "images") == before


def test_too_few_images_are_not_called_clean(tmp_path):
    scanning.write(tmp_path, count=3)
    said = scan(tmp_path, f"--report={tmp_path / 'scan.html'}")
    assert "too few images" in said
    assert "Anything that goes with a, b" in said


def test_blank_tiny_and_thin_pictures_are_scanned_too(tmp_path):
    scanning.write(tmp_path, count=10)
    for name, size in {"a/dot": (1, 1), "a/line": (300, 1), "b/blank": (64, 64)}.items():
        Image.new("L", size).save(tmp_path / f"images/{name}.png")
    assert "No strong shortcut" in scan(tmp_path)


def test_wrong_input_is_refused_with_its_fix(tmp_path):
    scanning.write(tmp_path, count=4)
    scanning.write_labels(tmp_path, label=lambda *_: "same")
    labels = tmp_path / "labels.csv"
    for options, message in {
        (f"--labels={labels}",): "fewer than two classes",
        (f"--labels={labels}", f"--json={labels}"): "named like your data",
        (f"--report={tmp_path}",): "is a folder",
        (f"--labels={tmp_path / 'none.csv'}",): "no such file",
    }.items():
        with pytest.raises(JcnnError, match=message):
            scan(tmp_path, *options)
