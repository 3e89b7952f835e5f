import numpy as np
import pytest

from jcnn.errors import DataError
from tests.annotations.writers import label_studio_task
from tests.folders import block, exported, photo, save, turned_exif

NO_SIZE = "<size><width>0</width><height>0</height></size>"


@pytest.fixture
def draw(tmp_path):
    """Return the mask and warnings that one annotation file gives for scene.png."""

    def draw(name, content, size, foreground="auto"):
        save(tmp_path / "images/scene.png", photo("scene", size))
        path = save(tmp_path / "drawn" / name, content)
        masks, warnings = exported(path, tmp_path / "images", tmp_path / "out", foreground)
        return masks["scene"], warnings

    return draw


def coco(size, **item):
    image = {"id": 1, "file_name": "scene.png", "height": size[0], "width": size[1]}
    return {"images": [image], "annotations": [{"id": 41, "image_id": 1} | item]}


def cvat(shapes):
    return f'<annotations><image name="scene.png">{shapes}</image></annotations>'


def voc(*edges):
    names = ("xmin", "ymin", "xmax", "ymax")
    box = "".join(f"<{name}>{edge}</{name}>" for name, edge in zip(names, edges, strict=True))
    return f"<annotation><object><name>a</name><bndbox>{box}</bndbox></object></annotation>"


def rectangle(label, *points):
    return {"label": label, "shape_type": "rectangle", "points": points}


def test_a_two_point_part_is_skipped_with_a_warning(draw):
    parts = [[1, 1, 5, 5], [0, 0, 4, 0, 4, 4, 0, 4]]
    mask, [warning] = draw("a.json", coco((8, 8), segmentation=parts), (8, 8))
    assert np.array_equal(mask, block((8, 8), 0, 0, 4, 4))
    assert "annotation 41" in warning


def test_separate_parts_are_not_joined(draw):
    parts = [[0, 0, 6, 0, 0, 6], [12, 12, 18, 12, 19, 15, 18, 18, 12, 18]]
    mask, _ = draw("a.json", coco((20, 20), segmentation=parts), (20, 20))
    assert mask[1, 1]
    assert mask[15, 15]
    assert not mask[6:12].any()


@pytest.mark.parametrize("counts", [[3, 4], [3, 400], "34", "3oooooooooooooooooo"])
def test_runs_that_do_not_fill_the_image_are_refused(draw, counts):
    with pytest.raises(DataError, match="run"):
        draw("a.json", coco((8, 8), segmentation={"size": [8, 8], "counts": counts}), (8, 8))


@pytest.mark.parametrize("regions", [lambda one: [one], lambda one: {"0": one}])
def test_a_circle_is_the_same_disc_in_both_versions_of_via(draw, regions):
    circle = {"shape_attributes": {"name": "circle", "cx": 20, "cy": 15, "r": 10}}
    entry = {"filename": "scene.png", "regions": regions(circle)}
    mask, _ = draw("a.json", {"scene.png1": entry}, (40, 40))
    distance = np.hypot(*(np.indices((40, 40)) + 0.5 - [[[15]], [[20]]]))
    assert mask[distance < 9.7].all()
    assert not mask[distance > 10.3].any()


def test_ellipses_turn_by_radians_in_via_and_degrees_in_cvat(draw):
    shape = {"name": "ellipse", "cx": 20, "cy": 20, "rx": 15, "ry": 4, "theta": np.pi / 4}
    entry = {"filename": "scene.png", "regions": [{"shape_attributes": shape}]}
    from_via, _ = draw("a.json", {"key": entry}, (40, 40))
    ellipse = '<ellipse cx="20" cy="20" rx="15" ry="4" rotation="45"/>'
    assert np.array_equal(from_via, draw("a.xml", cvat(ellipse), (40, 40))[0])
    assert from_via[28, 28]
    assert not from_via[12, 28]


@pytest.mark.parametrize(
    ("height", "width", "corners"), [(40, 20, [(0, 0), (20, 10)]), (20, 40, [(0, 0), (10, 20)])]
)
def test_shapes_follow_an_exif_turn_whichever_way_they_were_drawn(tmp_path, height, width, corners):
    save(tmp_path / "a.jpg", photo("a", (20, 40)), exif=turned_exif(6))
    document = {"imageHeight": height, "imageWidth": width, "shapes": [rectangle("x", *corners)]}
    masks, _ = exported(save(tmp_path / "a.json", document), tmp_path, tmp_path / "out")
    assert np.array_equal(masks["a"], block((40, 20), 0, 0, 20, 10))


def boxes_on_turned_photos(folder, size, **boxes):
    """Return the masks and warnings for photos that are stored 40 wide and shown 40 high."""
    images = [
        {"id": n, "file_name": f"{n}.jpg", "height": size[0], "width": size[1]} for n in boxes
    ]
    for name in boxes:
        save(folder / f"images/{name}.jpg", photo(name, (20, 40)), exif=turned_exif(6))
    items = [{"image_id": name, "bbox": box} for name, box in boxes.items()]
    path = save(folder / "coco.json", {"images": images, "annotations": items})
    return exported(path, folder / "images", folder / "out")


@pytest.mark.parametrize("scale", [1, 2])
def test_shapes_that_fit_only_the_upright_photo_show_how_their_file_was_drawn(tmp_path, scale):
    low, high = [2 * scale, 25 * scale, 8 * scale, 10 * scale], [0, 0, 4 * scale, 6 * scale]
    masks, warnings = boxes_on_turned_photos(tmp_path, (20 * scale, 40 * scale), a=low, b=high)
    assert np.array_equal(masks["a"], block((40, 20), 2, 25, 10, 35))
    assert np.array_equal(masks["b"], block((40, 20), 0, 0, 4, 6))
    assert sum("upright" in warning for warning in warnings) == 2


@pytest.mark.parametrize("size", [(20, 40), (40, 20), (None, None)])
def test_shapes_that_fit_only_the_stored_pixels_turn_with_them(tmp_path, size):
    masks, [warning] = boxes_on_turned_photos(tmp_path, size, a=[25, 2, 10, 8])
    assert np.array_equal(masks["a"], block((40, 20), 10, 25, 18, 35))
    assert "stored 40x20" in warning


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", coco((0, 0), bbox=[1, 1, 3, 3])),
        ("scene.xml", voc(2, 2, 4, 4).replace("<object>", f"{NO_SIZE}<object>")),
    ],
)
def test_a_size_of_zero_gives_the_mask_and_a_warning(draw, name, content):
    mask, [warning] = draw(name, content, (8, 8))
    assert np.array_equal(mask, block((8, 8), 1, 1, 4, 4))
    assert "0x0" in warning


def test_label_studio_turns_in_pixels_about_the_corner(draw):
    value = {"x": 50, "y": 10, "width": 20, "height": 10, "rotation": 90}
    mask, _ = draw("a.json", label_studio_task(100, 200, [value]), (100, 200))
    assert np.array_equal(mask, block((100, 200), 90, 10, 100, 50))


def test_label_studio_ignores_predictions_and_cancelled_work(draw):
    [task] = label_studio_task(10, 10, [{"x": 0, "y": 0, "width": 50, "height": 50}])
    [other] = label_studio_task(10, 10, [{"x": 50, "y": 50, "width": 50, "height": 50}])
    task["predictions"] = other["annotations"]
    task["annotations"].append(other["annotations"][0] | {"was_cancelled": True})
    assert np.array_equal(draw("a.json", [task], (10, 10))[0], block((10, 10), 0, 0, 5, 5))


def test_a_cvat_box_turns_about_its_centre(draw):
    box = '<box xtl="40" ytl="45" xbr="60" ybr="55" rotation="90"/>'
    mask, _ = draw("a.xml", cvat(box), (100, 100))
    assert np.array_equal(mask, block((100, 100), 45, 40, 55, 60))


@pytest.mark.parametrize("degrees", [0, 30, 90])
def test_a_turned_box_is_the_same_in_each_export(draw, degrees):
    size = (100, 100)
    box = f'<box xtl="40" ytl="45" xbr="60" ybr="55" rotation="{degrees}"/>'
    expected, _ = draw("a.xml", cvat(box), size)
    item = coco(size, bbox=[40, 45, 20, 10], segmentation=[], attributes={"rotation": degrees})
    assert np.array_equal(draw("a.json", item, size)[0], expected)
    turn = f"<attribute><name>rotation</name><value>{degrees}</value></attribute>"
    from_cvat = voc(40, 45, 60, 55).replace(
        "</object>", f"<attributes>{turn}</attributes></object>"
    )
    assert np.array_equal(draw("scene.xml", from_cvat, size)[0], expected)
    fields = f"<cx>50</cx><cy>50</cy><w>20</w><h>10</h><angle>{np.radians(degrees)}</angle>"
    from_rolabelimg = f"<annotation><object><robndbox>{fields}</robndbox></object></annotation>"
    assert np.array_equal(draw("scene.xml", from_rolabelimg, size)[0], expected)


def test_cvat_runs_are_local_to_their_patch(draw):
    patch = '<mask rle="1, 2, 3" left="4" top="2" width="3" height="2"/>'
    assert np.argwhere(draw("a.xml", cvat(patch), (8, 8))[0]).tolist() == [[2, 5], [2, 6]]


def test_fractional_voc_edges_round_to_the_nearest(draw):
    mask, _ = draw("scene.xml", voc(12.6, 3.4, 15.5, 6), (20, 20))
    assert np.array_equal(mask, block((20, 20), 12, 2, 16, 6))


def test_a_box_past_the_edge_is_cut_with_a_warning(draw):
    mask, [warning] = draw("scene.xml", voc(11, 11, 90, 90), (20, 20))
    assert np.array_equal(mask, block((20, 20), 10, 10, 20, 20))
    assert "outside" in warning


def test_shapes_drawn_on_a_larger_copy_are_scaled_with_a_warning(draw):
    mask, [warning] = draw("a.json", coco((40, 80), bbox=[8, 4, 16, 8]), (10, 20))
    assert np.array_equal(mask, block((10, 20), 2, 1, 6, 3))
    assert "80x40 to 20x10" in warning


def test_shapes_drawn_on_another_shape_of_image_are_refused(draw):
    with pytest.raises(DataError, match="drawn on 40x40, but the image is 20x10"):
        draw("a.json", coco((40, 40), bbox=[8, 4, 16, 8]), (10, 20))


def test_labels_are_picked_leniently_and_a_wrong_one_gets_the_nearest(draw):
    shapes = [rectangle("Hard exudate", (0, 0), (2, 2)), rectangle("disc", (4, 4), (8, 8))]
    mask, _ = draw("scene.json", {"shapes": shapes}, (8, 8), ["hard_exudate"])
    assert np.array_equal(mask, block((8, 8), 0, 0, 2, 2))
    with pytest.raises(DataError, match="Did you mean disc"):
        draw("scene.json", {"shapes": shapes}, (8, 8), ["disk"])


def test_a_yolo_pose_row_gives_its_box_and_not_a_polygon(draw):
    mask, _ = draw("scene.txt", "0 .25 .25 .5 .5 .1 .2 2 .9 .9 0", (8, 8))
    assert np.array_equal(mask, block((8, 8), 0, 0, 4, 4))


@pytest.mark.parametrize("has_list", [False, True])
@pytest.mark.parametrize(
    ("shape", "keypoints"),
    [([2, 3], ".1 .2 1 .9 .9 0"), ([1, 3], ".1 .2 1"), ([2, 2], ".1 .2 .9 .9"), ([1, 2], "0 0 .9")],
)
def test_kpt_shape_tells_a_pose_from_a_polygon(draw, tmp_path, shape, keypoints, has_list):
    save(tmp_path / "data.yaml", f"kpt_shape: {shape}\nnames: [cat]")
    if has_list:
        save(tmp_path / "drawn/classes.txt", "cat")
    mask, _ = draw("scene.txt", f"0 .25 .25 .5 .5 {keypoints}", (8, 8))
    assert np.array_equal(mask, block((8, 8), 0, 0, 4, 4))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("classes.txt", "", "classes.txt: it names no classes"),
        ("classes.txt", "\ufeff \r\n", "classes.txt: it names no classes"),
        ("data.yaml", "names:\nnc: 2", "data.yaml: it names no classes"),
        ("classes.txt", "cat\n", "scene.txt: line 1 has the class 1"),
    ],
)
def test_a_class_list_that_lacks_names_gives_a_message(draw, tmp_path, name, content, message):
    save(tmp_path / name, content)
    with pytest.raises(DataError, match=message):
        draw("scene.txt", "1 .25 .25 .5 .5", (8, 8))


def test_yolo_names_come_from_a_list_above_the_labels(draw, tmp_path):
    save(tmp_path / "data.yaml", "nc: 2\nnames: [no, yes]")
    mask, _ = draw("scene.txt", "0 .25 .25 .5 .5\r\n\r\n1 .75 .75 .5 .5 .9", (8, 8), ["no"])
    assert np.array_equal(mask, block((8, 8), 0, 0, 4, 4))


@pytest.mark.parametrize(
    "text",
    [
        "filename,xmin,ymin,xmax,ymax\nscene.png,2,1,6,3\n",
        "\ufeffBoxes;;\n\nFile Name;X Min;Y Min;X Max;Y Max\r\n;;;;\r\nSCENE.JPG;2,0;1;6;3,2\r\n",
        "ymax\txmax\tymin\txmin\timage\n3\t6\t1\t2\tC:\\old\\scene.png",
    ],
)
def test_box_tables_are_read_as_spreadsheets_save_them(draw, text):
    assert np.array_equal(draw("b.csv", text, (8, 8))[0], block((8, 8), 2, 1, 6, 3))


@pytest.mark.parametrize("good", ["2,1,6,3", ".25,.125,.75,.375"])
@pytest.mark.parametrize(
    "bad",
    [
        *(f"scene,1,1,{cell},7" for cell in ("#DIV/0!", "#N/A", "nan", "inf", "7 px", "", "7,5")),
        'scene,1.5,1,"1,300",7',
        ",120,80,400,300",
    ],
)
def test_a_bad_row_of_a_box_table_is_named_and_the_rest_used(draw, good, bad):
    mask, [warning] = draw("b.csv", f"image,x1,y1,x2,y2\n{bad}\nscene,{good}", (8, 8))
    assert np.array_equal(mask, block((8, 8), 2, 1, 6, 3))
    assert "b.csv" in warning
    assert "line 2" in warning


def test_a_bad_row_of_vias_table_is_named_and_the_rest_used(draw):
    header = "filename,file_size,region_shape_attributes,region_attributes"
    good = '"{""name"":""rect"",""x"":2,""y"":1,""width"":4,""height"":2}"'
    mask, [warning] = draw("b.csv", f"{header}\nscene,9,#REF!,{{}}\nscene,9,{good},{{}}", (8, 8))
    assert np.array_equal(mask, block((8, 8), 2, 1, 6, 3))
    assert "line 2" in warning


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("b.csv", 'image,x1,y1,x2,y2\nscene,2,1,"1,200",3', "line 2 has 1,200, which may be"),
        ("b.csv", "image,x1,y1,x2,y2\nscene,2,1,six,3", "line 2 has 'six'"),
        ("scene.txt", "0 120 80 30 30", "in pixels"),
        ("a.xml", "<annotations><track/></annotations>", "CVAT for images"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><annotation>&b;</annotation>', "entities"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("scene.xml", voc(1, 1, 1e12, 4), "coordinate"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_input_names_the_file_and_the_cause(draw, name, content, message):
    with pytest.raises(DataError, match=f"{name}.*{message}"):
        draw(name, content, (8, 8))
