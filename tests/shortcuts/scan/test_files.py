import numpy as np
from PIL import ExifTags, Image

from jcnn.intake import provenance
from jcnn.intervals import difference_of_proportions
from jcnn.shortcuts.scan.search import Search
from tests import scanning
from tests.data.test_scans import dicom


def write(folder, **options):
    scanning.write(folder, count=40, sizes=(24, 24), **options)


def test_sizes_formats_and_cameras_are_findings_that_cannot_be_tested(tmp_path):
    write(tmp_path)
    exif = Image.Exif()
    exif.update({ExifTags.Base.Make: "Canon", ExifTags.Base.Model: "Canon EOS\0"})
    for path in list((tmp_path / "images/a").iterdir()):
        Image.open(path).resize((36, 24)).save(path.with_suffix(".jpg"), quality=85, exif=exif)
        path.unlink()
    found = {one.kind: one for one in scanning.run(tmp_path).scan.alarms if not one.intervention}
    assert set(found) == {"size", "shape", "format", "camera"}
    assert found["camera"].sentence().startswith("A camera of Canon EOS goes with a: 100%")
    assert "no intervention can test it" in found["size"].next_step
    assert provenance.read(tmp_path / "images/a/a0.jpg").jpeg_quality == 85


def test_a_scanner_is_named_and_its_patients_are_not(tmp_path):
    rng = np.random.default_rng(0)
    makers = {"a": "Acme", "b": "Bolt"}
    for label, maker in makers.items():
        for number in range(24):
            path, pixels = (
                tmp_path / f"images/{label}/{label}{number}.dcm",
                rng.integers(0, 999, (24, 24)),
            )
            dicom(path, pixels, f"secret{label}{number}", Manufacturer=maker, StationName="secret")
    result = scanning.run(tmp_path)
    (finding,) = result.scan.alarms
    assert finding.description == f"A scanner of {makers[finding.label]}"
    assert "secret" not in result.scan.model_dump_json()


def test_the_group_and_other_columns_are_read_as_names_numbers_or_dates(tmp_path):
    write(tmp_path)
    scanning.write_labels(
        tmp_path,
        label=lambda label, _: label,
        group=lambda label, number: "north" if (label == "a") == (number > 1) else "south",
        age=lambda label, number: number / 2 + (50 if label == "a" else 20),
        taken=lambda label, number: f"{2019 if label == 'a' else 2023}-{1 + number % 12:02}-15",
        shift=lambda _, number: ("day", "night")[number % 2],
        row=lambda label, number: number + 100 * (label == "b"),
        operator_name=lambda label, _: f"Secret{label}",
    )
    scan = scanning.run(tmp_path, data__columns__unit=None).scan
    described = [finding.description for finding in scan.alarms]
    assert sorted(text.partition(",")[0].partition(" of")[0] for text in described) == [
        "A group",
        *(f"In the column {name}" for name in ("age", "operator_name", "taken")),
    ]
    assert "Secret" not in scan.model_dump_json()
    assert "shift" in scan.checked[-1]


def test_what_one_patient_has_in_many_images_is_no_evidence(tmp_path):
    write(tmp_path, plant=scanning.tag)

    def patient(label, number):
        return "P0" if label == "a" and number % 2 == 0 else f"P{label}{number}"

    scanning.write_labels(tmp_path, label=lambda label, _: label, patient=patient)
    result = scanning.run(tmp_path)
    assert not result.scan.findings
    search = Search.of(result.dataset)
    assert set(search.units[search.rows]).isdisjoint(search.units[search.held_out])


def test_each_label_of_multi_label_data_is_set_against_the_rest(tmp_path):
    carriers = scanning.write(tmp_path, scanning.tag, count=40, sizes=(32, 32), share=1)
    scanning.write_labels(tmp_path, label=lambda label, n: label + ";c" * (n % 2))
    result = scanning.run(tmp_path)
    assert result.dataset.multilabel
    mark = next(finding for finding in result.scan.alarms if finding.kind == "mark")
    assert (mark.label, scanning.names(result, mark)) == ("a", carriers)


def test_the_interval_of_a_gap_is_newcombes_and_widens_with_each_comparison():
    scores = np.repeat([1, 0, 1, 0], [56, 14, 48, 32])  # Newcombe 1998, table II (a).
    inside, units = np.arange(150) < 70, np.arange(150)
    gap = difference_of_proportions(scores, inside, units)
    assert np.round(gap, 4).tolist() == [0.2, 0.0524, 0.3339]
    assert difference_of_proportions(scores, inside, units, comparisons=20).low < 0
    assert difference_of_proportions(scores, inside, units // 5).low < 0
