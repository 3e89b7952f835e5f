"""Write one scene as each annotation tool would export it."""

import json
from dataclasses import dataclass

import numpy as np
from pycocotools import mask as coco
from skimage.draw import polygon2mask

from tests.folders import block, save


@dataclass
class Scene:
    """Boxes as (left, top, right, bottom) and polygons as lists of (x, y), all of one label."""

    height: int
    width: int
    boxes: list
    polygons: list

    @property
    def mask(self):
        size = self.height, self.width
        parts = [block(size, *box) for box in self.boxes]
        parts += [polygon2mask(size, np.array(p)[:, ::-1] - 0.5) for p in self.polygons]
        return np.any(parts, axis=0)


def _coco(scene, items):
    image = {"id": 7, "file_name": "scene.png", "height": scene.height, "width": scene.width}
    items = [{"id": i, "image_id": 7, "category_id": 0} | item for i, item in enumerate(items)]
    return {"images": [image], "annotations": items, "categories": [{"id": 0, "name": "spot"}]}


def coco_shapes(scene, folder):
    items = [{"bbox": [x, y, r - x, b - y], "segmentation": []} for x, y, r, b in scene.boxes]
    items += [{"segmentation": [np.ravel(p).tolist()]} for p in scene.polygons]
    return save(folder / "coco.json", _coco(scene, items))


def coco_compressed(scene, folder):
    runs = coco.encode(np.asfortranarray(scene.mask, np.uint8))
    runs["counts"] = runs["counts"].decode()
    return save(folder / "coco.json", _coco(scene, [{"segmentation": runs}]))


def coco_runs(scene, folder):
    runs = {"size": [scene.height, scene.width], "counts": _lengths(scene.mask.T)}
    return save(folder / "coco.json", _coco(scene, [{"segmentation": runs}]))


def voc(scene, folder):
    objects = "".join(
        f"<object><name>spot</name><bndbox><xmin>{x + 1}</xmin><ymin>{y + 1}</ymin>"
        f"<xmax>{r}</xmax><ymax>{b}</ymax></bndbox></object>"
        for x, y, r, b in scene.boxes
    )
    return save(folder / "scene.xml", f"<annotation>{objects}</annotation>")


def yolo(scene, folder):
    extent = np.array([scene.width, scene.height])
    boxes = [[((x + r) / 2, (y + b) / 2), (r - x, b - y)] for x, y, r, b in scene.boxes]
    rows = [np.ravel(points / extent) for points in boxes + scene.polygons]
    lines = ["0 " + " ".join(f"{value:.6f}" for value in row) for row in rows]
    return save(folder / "scene.txt", "\n".join(lines))


def labelme(scene, folder):
    shapes = [{"shape_type": "rectangle", "points": [b[2:], b[:2]]} for b in scene.boxes]
    shapes += [{"points": points} for points in scene.polygons]
    shapes = [shape | {"label": "spot"} for shape in shapes]
    return save(folder / "drawn.json", {"imagePath": "..\\old\\scene.png", "shapes": shapes})


def _cvat(scene, folder, shapes):
    image = f'<image name="scene.png" width="{scene.width}" height="{scene.height}">'
    return save(folder / "cvat.xml", f"<annotations>{image}{shapes}</image></annotations>")


def cvat(scene, folder):
    shapes = [f'<box xtl="{x}" ytl="{y}" xbr="{r}" ybr="{b}"/>' for x, y, r, b in scene.boxes]
    for points in scene.polygons:
        shapes.append(f'<polygon points="{";".join(f"{x},{y}" for x, y in points)}"/>')
    return _cvat(scene, folder, "".join(shapes))


def cvat_mask(scene, folder):
    top, left = np.argwhere(scene.mask).min(axis=0)
    patch = scene.mask[top:, left:]
    place = f'left="{left}" top="{top}" width="{patch.shape[1]}" height="{patch.shape[0]}"'
    return _cvat(scene, folder, f'<mask rle="{str(_lengths(patch))[1:-1]}" {place}/>')


def label_studio_task(height, width, values):
    size = {"original_height": height, "original_width": width}
    results = [{"id": i, "value": value} | size for i, value in enumerate(values)]
    data = {"photo": "/data/upload/3/0a1b2c3d-scene.png"}
    return [{"id": 1, "data": data, "annotations": [{"result": results}]}]


def _in_percent(scene):
    across, down = 100 / scene.width, 100 / scene.height
    values = [
        {"x": x * across, "y": y * down, "width": (r - x) * across, "height": (b - y) * down}
        for x, y, r, b in scene.boxes
    ]
    return values + [{"points": [[x * across, y * down] for x, y in p]} for p in scene.polygons]


def label_studio(scene, folder):
    tasks = label_studio_task(scene.height, scene.width, _in_percent(scene))
    return save(folder / "tasks.json", tasks)


def label_studio_min(scene, folder):
    size = {"original_height": scene.height, "original_width": scene.width}
    regions = [value | size for value in _in_percent(scene)]
    task = {"image": "/data/local-files/?d=shots%2Fscene.png", "annotation_id": 1, "label": regions}
    return save(folder / "tasks.json", [task])


def label_studio_brush(scene, folder):
    bits = f"{scene.mask.size * 4:032b}{7:05b}" + "".join(f"{w - 1:04b}" for w in (3, 4, 8, 16))
    for number, length in enumerate(_lengths(scene.mask)):
        if length:
            bits += f"111{4 * length - 1:016b}{255 * (number % 2):08b}"
    bits += "0" * (-len(bits) % 8)
    value = {"format": "rle", "rle": list(int(bits, 2).to_bytes(len(bits) // 8))}
    return save(folder / "tasks.json", label_studio_task(scene.height, scene.width, [value]))


def _via_shapes(scene):
    shapes = [
        {"name": "rect", "x": x, "y": y, "width": r - x, "height": b - y}
        for x, y, r, b in scene.boxes
    ]
    for xs, ys in (zip(*points, strict=True) for points in scene.polygons):
        shapes.append({"name": "polygon", "all_points_x": xs, "all_points_y": ys})
    return shapes


def via(scene, folder):
    regions = [{"shape_attributes": shape} for shape in _via_shapes(scene)]
    entries = {"scene.png9": {"filename": "scene.png", "regions": regions}}
    return save(folder / "via.json", {"_via_img_metadata": entries})


def via_csv(scene, folder):
    cells = (json.dumps(shape).replace('"', '""') for shape in _via_shapes(scene))
    header = "filename,file_size,region_shape_attributes,region_attributes\n"
    return save(folder / "via.csv", header + "".join(f'scene.png,9,"{c}",{{}}\n' for c in cells))


def csv_pixels(scene, folder):
    rows = "".join(f"scene.png,{x},{y},{r - x},{b - y}\n" for x, y, r, b in scene.boxes)
    return save(folder / "boxes.csv", "image,x,y,width,height\n" + rows)


def csv_fractions(scene, folder):
    w, h = scene.width, scene.height
    rows = "".join(f"scene;{x / w};{r / w};{y / h};{b / h}\n" for x, y, r, b in scene.boxes)
    return save(folder / "boxes.csv", "ImageID;XMin;XMax;YMin;YMax\n" + rows.replace(".", ","))


def grey_map(scene, folder):
    return save(folder / "scene_mask.png", scene.mask.astype(np.uint8))


def deep_map(scene, folder):
    return save(folder / "scene.tif", scene.mask * np.uint16(26001))


def colour_map(scene, folder):
    return save(folder / "scene.png", scene.mask[..., None] * np.uint8([0, 128, 64]))


def transparent_map(scene, folder):
    return save(folder / "scene.png", scene.mask[..., None] * np.uint8([0, 0, 0, 200]))


def _lengths(mask):
    changes = np.flatnonzero(np.diff(mask.ravel(), prepend=False))
    return np.diff([0, *changes, mask.size]).tolist()


BOXES_ONLY = [voc, csv_pixels, csv_fractions]
ANY_SHAPE = [
    *(coco_shapes, coco_compressed, coco_runs, yolo, labelme, cvat, cvat_mask),
    *(label_studio, label_studio_min, label_studio_brush, via, via_csv),
    *(grey_map, deep_map, colour_map, transparent_map),
]
