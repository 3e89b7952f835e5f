from types import SimpleNamespace

import pandas as pd
import pytest

from jcnn.planning.evidence import EvidenceSizes
from jcnn.planning.size import choose_size
from tests import toy


@pytest.mark.parametrize(
    ("recipe", "photo", "object_size", "expected"),
    [
        ("fine-tune", (400, 400), 0.6, (224, 224)),
        ("fine-tune", (300, 600), 0.6, (160, 320)),
        ("fine-tune", (400, 400), 0.1, (192, 192)),
        ("fine-tune", (1000, 2000), 0.025, (416, 864)),
        ("two-looks", (400, 400), 0.6, (288, 288)),
        ("two-looks", (120, 120), 0.6, (128, 128)),
    ],
)
def test_the_input_follows_the_photos_shape_and_the_evidences_size(
    tmp_path, recipe, photo, object_size, expected
):
    row = {"image": "a.png", "height": photo[0], "width": photo[1], "mask_share": object_size**2}
    dataset = SimpleNamespace(manifest=pd.DataFrame([row]))
    sizes = EvidenceSizes(object_size, object_size, object_size, in_colour=True)
    settings = toy.settings(tmp_path, model__pretrained=True)
    assert choose_size(settings, dataset, recipe, sizes)[0] == expected
