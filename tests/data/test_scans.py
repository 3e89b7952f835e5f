import numpy as np
import pytest

from jcnn.errors import DataError
from jcnn.intake.photos import read_fitted
from jcnn.intake.problems import Cause
from tests.annotations.test_round_trip import damage
from tests.folders import Project, block, exported, photo

h5py, nibabel, nrrd, pydicom = map(pytest.importorskip, ("h5py", "nibabel", "nrrd", "pydicom"))

SIZE = (24, 32)
LESION = block(SIZE, 3, 5, 12, 9)
ON_SECOND_SLICE = np.array([LESION & (index == 1) for index in range(5)])
LPS = np.diag([-1.0, -1, 4, 1])  # Columns to the left, rows to the back, slices upwards.


def grey(name):
    return photo(name, SIZE)[..., 0].astype(np.int16) * 8


def volume(name):
    return np.array([grey((name, index)) for index in range(5)])


def nifti(path, slices, affine=LPS, turn=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = nibabel.Nifti1Image(slices.T.astype(np.int16), affine)
    (image.as_reoriented(np.array(turn)) if turn else image).to_filename(path)
    return path


def dicom(path, pixels, patient="P", z=0, kind="MONOCHROME2", **fields):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.CTImageStorage
    dataset.PatientID, dataset.PatientName = patient, "Doe^Jane"
    dataset.SeriesInstanceUID = pydicom.uid.generate_uid(entropy_srcs=[patient])
    dataset.ImagePositionPatient, dataset.PixelSpacing = [0, 0, z], [1, 1]
    dataset.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
    dataset.set_pixel_data(pixels.astype(np.int16), kind, 16)
    dataset.update(fields)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def matlab(path, pixels, label=1, patient="100360"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w", userblock_size=512) as file:
        file["cjdata/image"], file["cjdata/tumorMask"] = pixels.T, LESION.T.astype(np.uint8)
        file["cjdata/label"] = [[float(label)]]
        file["cjdata/PID"] = np.uint16([[ord(letter)] for letter in patient])
    return path


def read(*paths):
    return np.array([pixels[..., 0] for _, pixels in read_fitted(paths, SIZE)])


def test_the_brain_sets_matlab_files_hold_label_mask_and_patient(tmp_path):
    project = Project(tmp_path)
    for number in range(12):
        matlab(
            project.images / f"{number:02}.mat", grey(number), 1 + number // 6, f"MR{number // 2}"
        )
    dataset = project.convert(size=SIZE)
    assert dataset.manifest["labels"].map(list).tolist() == [["meningioma"]] * 6 + [["glioma"]] * 6
    assert dataset.manifest["unit"].tolist() == [number // 2 for number in range(12)]
    assert (dataset.masks(range(12)) == LESION).all()
    assert np.corrcoef(dataset.images([3])[..., 0].ravel(), grey(3).ravel())[0, 1] > 0.999
    assert np.array_equal(dataset.images(range(12))[..., 0], read(project.images))


@pytest.mark.parametrize("window", [{}, {"WindowCenter": 1024, "WindowWidth": 1001}])
def test_monochrome1_gives_the_same_input_as_monochrome2(tmp_path, window):
    positive = dicom(tmp_path / "a.dcm", grey("a"), **window)
    negative = dicom(tmp_path / "b.dcm", 2047 - grey("a"), kind="MONOCHROME1", **window)
    assert np.array_equal(read(positive), read(negative))


def test_the_rescale_comes_before_the_window(tmp_path):
    stored = np.resize([0, 450, 500, 550, 2000], SIZE)
    fields = {"RescaleSlope": 2, "RescaleIntercept": -1000, "WindowCenter": 0, "WindowWidth": 401}
    assert read(dicom(tmp_path / "IM1", stored, **fields))[0, 0, :5].tolist() == [
        0,
        64,
        128,
        192,
        255,
    ]


@pytest.mark.parametrize("turn", [None, [[0, 1], [1, 1], [2, -1]], [[2, -1], [0, -1], [1, 1]]])
def test_a_label_lands_on_its_slice_however_either_file_is_stored(tmp_path, turn):
    plain = nifti(tmp_path / "images/a.nii.gz", volume("a"))
    label = nifti(tmp_path / "masks/a.nii.gz", ON_SECOND_SLICE, turn=turn)
    masks, _ = exported(label, plain.parent, tmp_path / "out")
    assert np.array_equal(list(masks.values()), ON_SECOND_SLICE)
    assert np.array_equal(read(plain), read(nifti(tmp_path / "b.nii", volume("a"), turn=turn)))


def test_a_cropped_nrrd_label_is_placed_on_a_nifti_image(tmp_path):
    image = nifti(tmp_path / "images/a.nii", volume("a"))
    header = {"space": "LPS", "space directions": np.diag([1, 1, 4.0]), "space origin": [3, 5, 4]}
    nrrd.write(str(tmp_path / "a.seg.nrrd"), np.ones((9, 4, 1), np.uint8), header)
    masks, _ = exported(tmp_path / "a.seg.nrrd", image.parent, tmp_path / "out")
    assert np.array_equal(list(masks.values()), ON_SECOND_SLICE)


@pytest.mark.parametrize("affine", [np.eye(4), LPS * [2, 1, 1, 1], LPS + np.eye(4, k=3) * 5])
def test_a_label_of_another_geometry_is_refused(tmp_path, affine):
    image = nifti(tmp_path / "images/a.nii", volume("a"))
    with pytest.raises(DataError, match=r"a\.nii: it (has voxels|lies partly)"):
        exported(nifti(tmp_path / "a.nii", ON_SECOND_SLICE, affine), image.parent, tmp_path / "out")


def test_a_volume_is_one_unit_and_its_slices_without_the_lesion_are_left_out(tmp_path):
    project = Project(tmp_path)
    for name in ("ill/a", "ill/b", "well/c"):
        nifti(project.images / f"{name}.nii.gz", volume(name))
    nifti(project.images / "ill/a_seg.nii.gz", ON_SECOND_SLICE)
    units = project.column("unit")
    assert list(units)[:2] == ["ill/a.nii.gz#1", "ill/b.nii.gz#0"]
    assert list(units.values()) == [0] + [1] * 5 + [2] * 5
    assert len(project.problems(Cause.EMPTY_SLICE)) == 4


def test_dicom_series_take_their_own_label_volumes_and_leak_no_ids(tmp_path, capfd):
    project = Project(tmp_path)
    for number in range(3):
        for index, pixels in enumerate(volume(number)):
            dicom(project.images / f"s{number}/IM{9 - index}", pixels, f"MRN77{number}", 4 * index)
        nifti(project.masks / f"s{number}.nii.gz", np.roll(ON_SECOND_SLICE, number, axis=0))
    dataset = project.convert(size=SIZE)
    rows = dataset.manifest
    assert rows.query("annotation == 'pixels'")["image"].tolist() == ["s0/IM8", "s1/IM7", "s2/IM6"]
    assert rows.groupby("unit")["split"].nunique().tolist() == [1, 1, 1]
    written = [*project.out.iterdir(), project.record, *project.cache.rglob("*.safetensors")]
    text = b"".join(path.read_bytes() for path in written) + "".join(capfd.readouterr()).encode()
    assert b"MRN77" not in text
    assert b"Doe^" not in text


@pytest.mark.parametrize("names_its_source", [True, False])
def test_a_seg_with_frames_omitted_or_mirrored_lands_by_its_geometry(
    shared, tmp_path, names_its_source
):
    folder = shared / "formats/dicom/dcmqi"
    expected, _ = exported(folder / "liver.dcm", folder / "ct-3slice", tmp_path / "expected")
    seg = pydicom.dcmread(folder / "liver.dcm")
    seg.PixelData = pydicom.pixels.pack_bits(seg.pixel_array[:2, :, ::-1])
    seg.NumberOfFrames = 2
    seg.SharedFunctionalGroupsSequence[0].PlaneOrientationSequence[0].ImageOrientationPatient[
        0
    ] = -1
    for frame in seg.PerFrameFunctionalGroupsSequence:
        frame.PlanePositionSequence[0].ImagePositionPatient[0] = 178.9895
        if not names_its_source:
            del frame.DerivationImageSequence
    seg.save_as(tmp_path / "seg.dcm")
    masks, _ = exported(tmp_path / "seg.dcm", folder / "ct-3slice", tmp_path / "out")
    assert not masks["01"].any()
    assert all(np.array_equal(masks[name], expected[name]) for name in ("02", "03"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("write", "name"), [(dicom, "a.dcm"), (matlab, "a.mat"), (nifti, "a.nii"), (nifti, "a.nii.gz")]
)
def test_a_damaged_scan_gives_pixels_or_our_own_error(tmp_path, write, name):
    path = write(tmp_path / name, grey("a"))
    whole, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for _ in range(40):
        path.write_bytes(damage(whole, rng))
        _, result = next(read_fitted([path], SIZE))
        refused += isinstance(result, DataError)
        assert isinstance(result, DataError) or result.shape == (*SIZE, 3)
    assert refused
