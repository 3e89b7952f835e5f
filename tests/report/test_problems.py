import base64
import io
import re

import numpy as np
from PIL import Image

from jcnn.intake.problems import Cause, Problem
from jcnn.report.problems import write_page
from tests.folders import Project, block, save


def test_the_page_escapes_names_loads_nothing_and_shows_the_mask_on_its_image(tmp_path):
    project = Project(tmp_path).add_classes(**{"<i>dog": 1})
    save(project.images / "cat/<img src=x>.png", np.zeros((32, 32), np.uint8))
    save(project.masks / "<img src=x>.png", block((32, 32), 0, 0, 16, 32))
    project.convert()
    problems = [Problem(Cause.MASK_SIZE, "cat/<img src=x>.png", "<script>")]
    write_page(problems, project.out, project.cache, tmp_path / "page.html")

    page = (tmp_path / "page.html").read_text()
    assert "The run stopped" in page
    assert "<img src=x>" not in page
    assert "<script" not in page
    assert "<i>" not in page
    assert page.index("&lt;i&gt;dog (1), cat (1)") < page.index(Cause.MASK_SIZE.fix)
    assert "://" not in page
    assert "default-src 'none'" in page
    encoded = re.findall(r'src="data:image/jpeg;base64,([^"]+)"', page)
    assert len(encoded) == 2
    red = np.asarray(Image.open(io.BytesIO(base64.b64decode(encoded[0]))))[16, :, 0]
    assert red[40] > 90 > 20 > red[-40]
