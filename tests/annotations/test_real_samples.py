"""Every published sample, against its own answer or its format's reference library."""

import csv
import json
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image, ImageDraw
from pycocotools import mask as coco
from skimage.draw import polygon2mask

from jcnn.errors import DataError
from jcnn.intake.photos import read_fitted
from tests.folders import agree_to_an_edge_pixel, block, exported, save


@pytest.fixture
def formats(shared):
    return shared / "formats"


@pytest.fixture
def masks_of(formats, tmp_path_factory):
    def masks_of(annotations, images, foreground="auto"):
        out = tmp_path_factory.mktemp("out")
        masks, _ = exported(formats / annotations, formats / images, out, foreground)
        return {name.rpartition("/")[2]: mask for name, mask in masks.items()}

    return masks_of


def pixels(path):
    return np.asarray(Image.open(path))


def painted(size, polygons):
    """Draw with Pillow, as a second opinion."""
    canvas = Image.new("1", size[::-1])
    for points in polygons:
        ImageDraw.Draw(canvas).polygon([tuple(point) for point in points], fill=1)
    return np.asarray(canvas)


def nearly(mask, expected):
    """Tell whether the masks differ only on the expected one's edge."""
    from scipy.ndimage import maximum_filter, minimum_filter

    edge = maximum_filter(expected, 3) != minimum_filter(expected, 3, mode="constant")
    return expected.any() and not ((mask != expected) & ~edge).any()


@pytest.mark.parametrize(
    ("document", "images", "count"),
    [
        ("labelformat/instances.json", "labelformat/images", 2),
        ("labelme/annotations.json", "labelme", 3),
        ("datumaro/annotations/instances_train.json", "datumaro/images", 1),
        ("datumaro/annotations/instances_val.json", "datumaro/images", 1),
        ("roboflow-apples/test/_annotations.coco.json", "roboflow-apples", 20),
        ("labelformat/instances_with_binary_mask.json", None, None),
    ],
)
@pytest.mark.filterwarnings("ignore:__array__ implementation")
def test_coco_agrees_with_pycocotools(formats, masks_of, tmp_path, document, images, count):
    content = json.loads((formats / "coco" / document).read_text())
    for image in [] if images else content["images"]:
        save(tmp_path / image["file_name"], Image.new("L", (image["width"], image["height"])))
    masks = masks_of(f"coco/{document}", f"coco/{images}" if images else tmp_path)
    assert len(masks) == (count or len(content["images"]))
    for image in content["images"]:
        size, runs = (image["height"], image["width"]), []
        for item in (a for a in content["annotations"] if a["image_id"] == image["id"]):
            shape = item.get("segmentation") or np.array([item["bbox"]], float)
            runs += coco.frPyObjects([shape] if isinstance(shape, dict) else shape, *size)
        expected = coco.decode(coco.merge(runs)) > 0 if runs else np.zeros(size, bool)
        name = image["file_name"].rpartition("/")[2][:-4]
        assert agree_to_an_edge_pixel(masks[name], expected), name


def test_compressed_runs_equal_the_panoptic_picture(formats, masks_of):
    folder = formats / "coco/panopticapi"
    masks = masks_of(folder / "panoptic_coco_detection_format.json", folder / "input_images")
    expected = pixels(folder / "expected/panoptic_examples/000000439180.png").any(axis=2)
    assert np.array_equal(masks["000000439180"], expected)


def test_voc_boxes_count_from_one(formats, masks_of):
    masks = masks_of("voc-xml/bccd", "voc-xml/bccd")
    assert len(masks) == 4
    for name, mask in masks.items():
        root = ElementTree.parse(formats / f"voc-xml/bccd/Annotations/{name}.xml")
        boxes = [[int(edge.text) for edge in box] for box in root.iter("bndbox")]
        expected = [block(mask.shape, x - 1, y - 1, r, b) for x, y, r, b in boxes]
        assert np.array_equal(mask, np.any(expected, axis=0))


@pytest.mark.parametrize("folder", ["labelformat-boxes", "label-studio-sdk"])
@pytest.mark.filterwarnings("ignore:__array__ implementation")
def test_yolo_boxes(formats, masks_of, folder):
    masks = masks_of(f"yolo/{folder}/labels", f"yolo/{folder}/images")
    for path in (formats / "yolo" / folder / "labels").rglob("*.txt"):
        mask = masks.pop(path.stem)
        boxes = np.loadtxt(path)[:, 1:] * np.tile(mask.shape[::-1], 2)
        boxes[:, :2] -= boxes[:, 2:] / 2
        expected = coco.decode(coco.merge(coco.frPyObjects(boxes, *mask.shape))) > 0
        assert agree_to_an_edge_pixel(mask, expected)
    assert not masks


def test_yolo_polygons_agree_with_the_same_images_in_coco(masks_of):
    folder = "yolo/labelformat-polygons"
    from_yolo = masks_of(f"{folder}/dataset.yaml", f"{folder}/images", ["person"])
    from_coco = masks_of("coco/labelformat/instances.json", f"{folder}/images", ["person"])
    assert from_yolo["000000036086"].any()
    assert all(agree_to_an_edge_pixel(from_yolo[name], from_coco[name]) for name in from_coco)


@pytest.mark.parametrize(("foreground", "indices"), [("auto", range(1, 21)), (["person"], [15])])
def test_labelme_agrees_with_its_exporter(formats, masks_of, foreground, indices):
    folder = formats / "labelme/semantic"
    masks = masks_of(folder / "data_annotated", folder / "data_annotated", foreground)
    for name in ("2011_000003", "2011_000006"):
        expected = np.isin(pixels(folder / f"expected/SegmentationClass/{name}.png"), indices)
        assert nearly(masks[name], expected)


@pytest.mark.parametrize(
    ("label", "area"),
    [("rectangle", 100 * 100 + 151 * 102), ("circle", 8108), ("line", 540), ("point", 97)],
)
def test_labelme_primitives(masks_of, label, area):
    mask = masks_of("labelme/primitives", "labelme/primitives", [label])["primitives"]
    assert mask.sum() == pytest.approx(area, rel=0.01, abs=35)


def test_a_labelme_patch_lies_on_its_octagon(masks_of):
    mask = masks_of("labelme/primitives", "labelme/primitives", ["octagon"])["primitives"]
    places = np.argwhere(mask)
    assert np.abs([places.min(0), places.max(0)] - np.array([(305, 417), (404, 516)])).max() <= 3


def test_open_images_and_an_embedded_image_agree_with_voc(masks_of):
    expected = masks_of("csv/open-images/expected", "csv/open-images/images")
    masks = masks_of("csv/open-images/all_bounding_boxes.csv", "csv/open-images/images")
    assert all(agree_to_an_edge_pixel(masks[name], expected[name]) for name in expected)
    embedded = masks_of("labelme/embedded", "labelme/embedded")["2007_000032"]
    assert agree_to_an_edge_pixel(embedded, expected["2007_000032"])


def test_tensorflow_boxes(formats, masks_of):
    masks = masks_of("csv/raccoon/data", "csv/raccoon/images")
    rows = list(csv.reader((formats / "csv/raccoon/data/test_labels.csv").read_text().split()))
    assert len(masks) == 4
    for name, mask in masks.items():
        boxes = [block(mask.shape, *map(int, row[4:])) for row in rows if row[0] == f"{name}.jpg"]
        assert np.array_equal(mask, np.any(boxes, axis=0))


def test_cvat(formats, masks_of, tmp_path):
    masks = masks_of("cvat/datumaro/train.xml", "cvat/datumaro/images")
    assert np.array_equal(masks["img0"], block((8, 8), 0, 2, 4, 4))
    assert nearly(masks["img1"], painted((10, 10), [[(1, 2), (3, 4), (6, 5)]]))
    name = ElementTree.parse(formats / "cvat/docling/input.xml").find("image").get("name")
    save(tmp_path / name, Image.new("L", (1003, 1600)))
    [mask] = masks_of("cvat/docling", tmp_path, ["text"]).values()
    assert np.array_equal(mask[:1300], block((1300, 1003), 485, 635, 514, 1094))


def test_a_label_studio_brush_has_the_pixels_that_its_sdk_finds(formats, masks_of, tmp_path):
    task = json.loads((formats / "label-studio/editor/image_tools/annotations/1.json").read_text())
    save(tmp_path / "images/1.png", Image.new("L", (2242, 2802)))
    everything = masks_of("label-studio/editor", tmp_path / "images")["1"]
    results = task["annotations"][0]["result"]
    results[:] = [result for result in results if "rle" in result.get("value", {})]
    brush = masks_of(save(tmp_path / "1.json", task), tmp_path / "images")["1"]
    assert brush.sum() == 57_608
    assert everything[brush].all()


@pytest.mark.parametrize("name", ["data_obb.json", "data_polygons.json"])
def test_label_studio_shapes(formats, masks_of, tmp_path, name):
    task = json.loads((formats / "label-studio/sdk" / name).read_text())[0]
    results = task["annotations"][0]["result"]
    extent = np.array([results[0]["original_width"], results[0]["original_height"]])
    image = "image1" if name == "data_obb.json" else "000000000025"
    save(tmp_path / f"{image}.jpg", Image.new("L", tuple(extent)))
    polygons = []
    for value in (result["value"] for result in results):
        if "points" in value:
            polygons.append(value["points"] * extent / 100)
            continue
        corner, sides = (
            np.array([(value["x"], value["y"]), (value["width"], value["height"])]) * extent / 100
        )
        turned = [0, 1, 1, 0] * sides[:1] + 1j * sides[1] * np.array([0, 0, 1, 1])
        turned *= np.exp(1j * np.radians(value["rotation"]))
        polygons.append(corner + np.column_stack([turned.real, turned.imag]))
    mask = masks_of(f"label-studio/sdk/{name}", tmp_path)[image]
    assert nearly(mask, painted(mask.shape, [(points - 0.5).round() for points in polygons]))


def test_via(formats, masks_of):
    from_csv = masks_of("via/via1/unit_test_annotation1.csv", "via/via1")
    from_json = masks_of("via/via1/unit_test_annotation2.json", "via/via1")
    assert from_csv["unit_test_img1"][208:321, 290:417].all()
    assert all(np.array_equal(from_csv[name], from_json[name]) for name in from_json)
    masks = masks_of("via/kudzu", "via/kudzu")
    for entry in json.loads((formats / "via/kudzu/via_region_data.json").read_text()).values():
        if (mask := masks.pop(entry["filename"][:-4], None)) is not None:
            shapes = [region["shape_attributes"] for region in entry["regions"]]
            polygons = [np.column_stack([s["all_points_y"], s["all_points_x"]]) for s in shapes]
            expected = np.any([polygon2mask(mask.shape, p - 0.5) for p in polygons], axis=0)
            assert nearly(mask, expected)
    assert not masks


@pytest.mark.parametrize(
    ("folder", "source", "images", "foreground", "file", "values"),
    [
        ("voc-png/labelformat", "SegmentationClass", "JPEGImages", "auto", "*32.png", [1, 15]),
        ("label-maps/ade20k", "annotations", "images", ["3"], "*1.png", [3]),
        ("label-maps/cityscapes", "gtFine", "leftImg8bit", ["26"], "*_labelIds.png", [26]),
        ("tiff16/stardist", "mask2d.tif", ".", "auto", "mask2d.tif", range(1, 184)),
    ],
)
def test_label_maps(formats, masks_of, folder, source, images, foreground, file, values):
    mask = next(iter(masks_of(f"{folder}/{source}", f"{folder}/{images}", foreground).values()))
    assert np.array_equal(mask, np.isin(pixels(next((formats / folder).rglob(file))), values))


@pytest.mark.parametrize(
    "pair",
    [("ade20k/annotations", "ade20k/images"), ("cityscapes/gtFine", "cityscapes/leftImg8bit")],
)
def test_scene_maps_ask_for_the_foreground(masks_of, pair):
    with pytest.raises(DataError, match="--foreground"):
        masks_of(*(f"label-maps/{part}" for part in pair))


@pytest.mark.parametrize(
    "label",
    [
        "spinal-cord/t2/t2_seg-manual.nii.gz",
        "spinal-cord/mt/mt1_seg.nii.gz",
        "spinal-cord/mt/mt1_gmseg.nii.gz",
        "mmsegmentation/biomedical_ann.nii.gz",
    ],
)
def test_nifti_agrees_with_nibabel(formats, masks_of, label):
    nibabel = pytest.importorskip("nibabel")
    path = formats / "nifti" / label
    ras = nibabel.as_closest_canonical(nibabel.load(path)).get_fdata() >= 0.5
    assert np.array_equal(list(masks_of(path, path.parent).values()), ras[::-1, ::-1].T)


@pytest.mark.parametrize(
    ("label", "series", "answer", "order"),
    [
        (
            "dicom/dcmqi/liver.dcm",
            "dicom/dcmqi/ct-3slice",
            "dicom/dcmqi/expected/liver_seg.nrrd",
            -1,
        ),
        (
            "dicom/dcmqi/expected",
            "dicom/dcmqi/ct-3slice",
            "dicom/dcmqi/expected/liver_seg.nrrd",
            -1,
        ),
        ("nrrd/dcmqi/nrrd", "nrrd/dcmqi/image", "nrrd/dcmqi/nrrd/label.nrrd", 1),
    ],
)
def test_labels_land_on_their_dicom_slices(formats, masks_of, label, series, answer, order):
    expected = pytest.importorskip("nrrd").read(str(formats / answer))[0].T > 0
    assert np.array_equal(list(masks_of(label, series).values()), expected[::order])


def test_a_seg_beside_its_image(formats, masks_of):
    path = formats / "dicom/highdicom/seg_image_ct_binary_single_frame.dcm"
    expected = pytest.importorskip("pydicom").dcmread(path).pixel_array > 0
    [(name, mask)] = masks_of(path.parent, path.parent).items()
    assert name == "ct_image"
    assert np.array_equal(mask, expected)


def test_jpeg_2000_and_16_bit_images_use_the_range_of_grey(formats):
    paths = [formats / "dicom/pydicom-data", formats / "tiff16/stardist/img2d.tif"]
    peaks = [fitted.max() for _, fitted in read_fitted(paths, (256, 256))]
    assert len(peaks) == 3
    assert min(peaks) > 200


def test_exif_samples_all_stand_upright(formats):
    first, *others = (fitted.astype(int) for _, fitted in read_fitted([formats / "exif"], (90, 90)))
    assert [np.abs(first - other).mean() < 2 for other in others] == [True, True]
