import io

import numpy as np
import pytest
from PIL import Image

from jcnn import layout
from jcnn.annotate import launch
from jcnn.annotate.server import create_app
from tests.folders import Project, save


class Studio(Project):
    """A project in the working directory, and the requests that the page would make of it."""

    def start(self, model=None, sam=None, **data):
        """Without `sam`, clicks select nothing. `model` changes that section of the settings."""
        settings = self.settings(**data).model_dump(mode="json")
        save(self.root / layout.PARAMS, settings | {"model": settings["model"] | (model or {})})
        self.session = launch.open_session()
        self.aids = launch.gather_aids(self.session, sam or str(self.root / "no weights"))
        self.app = create_app(self.session, self.aids, finish=lambda: None)
        self.client = self.app.test_client()
        return self

    def train_on(self, *names, size=(32, 32)):
        """Add images in class folders, and list them for training beside two that are held out."""
        self.add(*names, size=size)
        labelled = {name: name.split("/")[0] for name in names}
        return self.label(labelled)

    def label(self, labelled):
        self.add("val.png", "test.png")
        some = next(iter(labelled.values()))
        rows = [
            f'"{name.replace(chr(34), chr(34) * 2)}",{to},train' for name, to in labelled.items()
        ]
        held_out = [f"{split}.png,{some},{split}" for split in ("val", "test")]
        save(self.labels, "\n".join(["image,label,split", *rows, *held_out]))
        return self

    def listed(self, which="waiting", find=""):
        tasks = self.client.get("/queue").json[which]
        return [task for task in tasks if find in f"{task['image']} {task['label']}"]

    def address(self, words):
        (task,) = self.client.get("/search", query_string={"find": words}).json["found"]
        return f"/tasks/{task['id']}"

    def get(self, words, kind):
        response = self.client.get(f"{self.address(words)}/{kind}")
        assert response.status_code in (200, 204), response.text
        return np.asarray(Image.open(io.BytesIO(response.data))) if response.data else None

    def put(self, words, mask, **options):
        Image.fromarray(mask).save(buffer := io.BytesIO(), "PNG")
        return self.client.put(f"{self.address(words)}/mask", data=buffer.getvalue(), **options)

    def saved(self, name):
        with Image.open(self.drawn / f"{name}.png") as picture:
            assert picture.mode == "L"
            assert np.isin(picture, (0, 255)).all()
            return np.asarray(picture) > 0


@pytest.fixture
def studio(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Studio(tmp_path)
