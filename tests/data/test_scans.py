import imagecodecs
import numpy as np
import pytest

from jcnn.errors import DataError
from jcnn.intake.photos import read_fitted
from jcnn.intake.problems import Cause
from tests.annotations.test_round_trip import damage
from tests.folders import Project, block, exported, photo, save, turned_exif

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


def item(**fields):
    dataset = pydicom.Dataset()
    dataset.update(fields)
    return dataset


def lut(table, first=0, bits=12):
    entry = pydicom.Dataset()
    entry.add_new("LUTDescriptor", "US", [len(table), first, bits])
    entry.add_new("LUTData", "OW", table.astype("<u2").tobytes())
    return entry


def enhanced(path, slices, order):
    """Write one file whose frames are these slices in this order, 4 mm apart."""
    frames = [
        item(PlanePositionSequence=[item(ImagePositionPatient=[0, 0, 4 * index])])
        for index in order
    ]
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
        PixelMeasuresSequence=[item(PixelSpacing=[1, 1])],
    )
    return dicom(
        path,
        slices[order],
        PerFrameFunctionalGroupsSequence=frames,
        SharedFunctionalGroupsSequence=[shared],
        ImagePositionPatient=None,
        FrameOfReferenceUID="1.2.3",
    )


def compressed(path, syntax, frame):
    """Put an encoded frame in place of a file's pixels."""
    dataset = pydicom.dcmread(path)
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.PixelData = pydicom.encaps.encapsulate([bytes(frame)])
    dataset["PixelData"].is_undefined_length = True
    dataset.save_as(target := path.with_stem("compressed"))
    return target


def segmentation(path, layers, *segments):
    """Write a .seg.nrrd as 3D Slicer does. Each segment is a dictionary of its fields."""
    header = {"space": "LPS", "space directions": np.diag([1, 1, 4.0]), "space origin": [0, 0, 0]}
    voxels = np.array([layer.T for layer in layers], np.uint8)
    if len(layers) > 1:
        header["space directions"] = np.vstack([[np.nan] * 3, header["space directions"]])
        header["kinds"] = ["list", "domain", "domain", "domain"]
    for index, fields in enumerate(segments):
        header |= {f"Segment{index}_{name}": str(value) for name, value in fields.items()}
    nrrd.write(str(path), voxels if len(layers) > 1 else voxels[0], header)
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


@pytest.mark.parametrize("kind", ["MONOCHROME2", "MONOCHROME1"])
@pytest.mark.parametrize("window", [{}, {"WindowCenter": 0, "WindowWidth": 10}])
def test_a_voi_lut_is_applied_as_pydicom_applies_it(tmp_path, kind, window):
    table = lut(4095 * np.linspace(0, 1, 1000) ** 0.5, first=500)
    path = dicom(tmp_path / "a.dcm", grey("a"), kind=kind, VOILUTSequence=[table], **window)
    expected = pydicom.pixels.apply_voi_lut(grey("a"), pydicom.dcmread(path)) / 4095 * 255
    assert np.abs(read(path)[0] - (expected if kind[-1] == "2" else 255 - expected)).max() <= 0.5


@pytest.mark.parametrize(("bits", "top"), [(8, 255), (16, 65535), (16, 4095)])
def test_a_voi_lut_of_any_depth_spans_the_greys(tmp_path, bits, top):
    table = lut(np.linspace(0, top, 1021), bits=bits)
    path = dicom(tmp_path / "a.dcm", np.resize([-5, 400, 1020, 3000], SIZE), VOILUTSequence=[table])
    assert read(path)[0, 0, :4].tolist() == [0, 100, 255, 255]


@pytest.mark.parametrize(
    ("function", "expected"), [("SIGMOID", [5, 69, 225]), ("LINEAR_EXACT", [0, 64, 255])]
)
def test_the_windows_function_counts(tmp_path, function, expected):
    fields = {"WindowCenter": [10, 99], "WindowWidth": [4, 99], "VOILUTFunction": function}
    path = dicom(tmp_path / "a.dcm", np.resize([6, 9, 12], SIZE), **fields)
    assert read(path)[0, 0, :3].tolist() == expected


@pytest.mark.parametrize(
    ("syntax", "encoder", "options"),
    [
        ("JPEGLossless", "jpeg8", {"lossless": True, "bitspersample": 12, "predictor": 4}),
        ("JPEGLosslessSV1", "jpeg8", {"lossless": True, "bitspersample": 12}),
        ("JPEGExtended12Bit", "jpeg8", {"level": 100, "bitspersample": 12}),
        ("HTJ2KLossless", "htj2k", {"reversible": True}),
        ("JPEGLSLossless", "jpegls", {}),
    ],
)
def test_compressed_dicom_reads_as_the_plain_file(tmp_path, syntax, encoder, options):
    plain = dicom(tmp_path / "a.dcm", grey("a"), PixelRepresentation=0, BitsStored=12, HighBit=11)
    frame = getattr(imagecodecs, f"{encoder}_encode")(grey("a").astype(np.uint16), **options)
    packed = compressed(plain, getattr(pydicom.uid, syntax), frame)
    assert np.abs(read(packed).astype(int) - read(plain)).max() <= 1


@pytest.mark.parametrize(
    ("syntax", "encoder", "options"),
    [
        ("JPEGLosslessSV1", "jpeg8", {"lossless": True, "bitspersample": 16}),
        ("JPEGLSLossless", "jpegls", {}),
        ("HTJ2KLossless", "htj2k", {"reversible": True}),
    ],
)
def test_signed_values_survive_compression(tmp_path, syntax, encoder, options):
    signed = grey("a") - 1000
    frame = getattr(imagecodecs, f"{encoder}_encode")(signed.view(np.uint16), **options)
    plain = dicom(tmp_path / "a.dcm", signed)
    assert np.array_equal(read(compressed(plain, getattr(pydicom.uid, syntax), frame)), read(plain))


@pytest.mark.parametrize(
    ("name", "first_values"),
    [("J2K_pixelrep_mismatch.dcm", [-2000]), ("SC_rgb_jpeg_gdcm.dcm", [255, 0, 0])],
)
def test_pydicoms_own_hard_cases(name, first_values):
    from jcnn.annotations.dicom_codecs import iter_pixels

    [frame] = iter_pixels(pydicom.dcmread(pydicom.data.get_testdata_file(name, download=False)))
    assert np.ravel(frame[0, 0]).tolist() == first_values


def test_a_compression_that_is_not_read_is_named(tmp_path):
    video = compressed(dicom(tmp_path / "a.dcm", grey("a")), pydicom.uid.MPEG4HP41, b"video")
    [(_, error)] = read_fitted([video], SIZE)
    assert "MPEG-4" in str(error)
    assert "uncompressed" in str(error)


@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4], [4, 3, 2, 1, 0], [0, 2, 4, 1, 3]])
@pytest.mark.parametrize("name", ["a.nii.gz", "label.nii.gz"])
def test_a_label_lands_on_the_frames_of_an_enhanced_file_by_position(tmp_path, order, name):
    image = enhanced(tmp_path / "images/a.dcm", volume("a"), order)
    masks, _ = exported(nifti(tmp_path / name, ON_SECOND_SLICE), image.parent, tmp_path / "out")
    assert np.array_equal(list(masks.values()), ON_SECOND_SLICE[order])


def test_a_seg_lands_on_the_frame_of_an_enhanced_file_by_position(tmp_path):
    image = enhanced(tmp_path / "images/a.dcm", volume("a"), [4, 3, 2, 1, 0])
    seg = pydicom.dcmread(enhanced(tmp_path / "seg.dcm", ON_SECOND_SLICE, [1]))
    seg.SOPClassUID = seg.file_meta.MediaStorageSOPClassUID = pydicom.uid.SegmentationStorage
    seg.SegmentSequence = [item(SegmentNumber=1, SegmentLabel="lesion")]
    seg.save_as(tmp_path / "seg.dcm")
    masks, _ = exported(tmp_path / "seg.dcm", image.parent, tmp_path / "out")
    assert np.array_equal(list(masks.values()), ON_SECOND_SLICE[::-1])


@pytest.mark.parametrize("turn", [None, [[0, -1], [1, -1], [2, 1]]])
def test_a_mask_that_itk_wrote_for_a_picture_lies_on_it(tmp_path, turn):
    image = save(tmp_path / "images/a.png", photo("a", SIZE))
    label = nifti(tmp_path / "a.nii.gz", LESION[None], np.diag([-1, -1, 1, 1]), turn)
    assert np.array_equal(exported(label, image.parent, tmp_path / "out")[0]["a"], LESION)


def test_a_mask_that_itk_wrote_turns_with_its_photo(tmp_path):
    image = save(tmp_path / "images/a.jpg", photo("a", SIZE), exif=turned_exif(3))
    masks, _ = exported(nifti(tmp_path / "a.nii", LESION[None]), image.parent, tmp_path / "out")
    assert np.array_equal(masks["a"], LESION[::-1, ::-1])


@pytest.mark.parametrize("affine", [np.eye(4), None, np.diag([-1, 1, 1, 1])])
def test_a_mask_that_could_lie_either_way_on_a_picture_is_refused(tmp_path, affine):
    image = save(tmp_path / "images/a.png", photo("a", SIZE))
    with pytest.raises(DataError, match=r"a\.nii: .*which way up"):
        exported(nifti(tmp_path / "a.nii", LESION[None], affine), image.parent, tmp_path / "out")


ORGAN = np.array([block(SIZE, 8, 2, 20, 20)] * 5)
ONE_LAYER = (
    [np.select([ON_SECOND_SLICE, ORGAN], [2, 3], 1)],
    *({"Name": n, "LabelValue": v} for v, n in enumerate(["Background", "tumour", "liver"], 1)),
)
TWO_LAYERS = (
    [ORGAN + 2 * ~ORGAN, ON_SECOND_SLICE],
    {"Name": "liver", "Layer": 0, "LabelValue": 1},
    {"Name": "tumour", "Layer": 1, "LabelValue": 1},
    {"Name": "background", "Layer": 0, "LabelValue": 2},
)
A_LAYER_EACH = [ORGAN, ON_SECOND_SLICE], {"Name": "liver"}, {"Name": "tumour"}


@pytest.mark.parametrize("content", [ONE_LAYER, TWO_LAYERS, A_LAYER_EACH])
@pytest.mark.parametrize(
    ("foreground", "expected"), [("auto", ORGAN | ON_SECOND_SLICE), (["tumour"], ON_SECOND_SLICE)]
)
def test_slicers_segments_count_by_their_names_in_any_layer(
    tmp_path, content, foreground, expected
):
    image = nifti(tmp_path / "images/a.nii", volume("a"))
    label = segmentation(tmp_path / "a.seg.nrrd", *content)
    masks, _ = exported(label, image.parent, tmp_path / "out", foreground)
    assert np.array_equal(list(masks.values()), expected)


def test_slicers_segments_name_the_classes(tmp_path):
    project = Project(tmp_path)
    for name, segment in (("a", "cyst"), ("b", "Ödem")):
        nifti(project.images / f"{name}.nii", volume(name))
        path = segmentation(project.images / f"{name}.seg.nrrd", [ORGAN], {"Name": "NAME"})
        path.write_bytes(path.read_bytes().replace(b"NAME", segment.encode()))
    assert list(project.column("labels").values()) == [["cyst"]] * 5 + [["Ödem"]] * 5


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
