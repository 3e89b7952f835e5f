import hashlib
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from jcnn import files
from jcnn.errors import DataError
from jcnn.studies.pets import fetch_pets

NAMES = ("images/Bengal_1.jpg", "images/pug_1.jpg", "annotations/trimaps/pug_1.png")
CLUTTER = ("images/Bengal_1.mat", "annotations/trimaps/._pug_1.png", "annotations/list.txt")


@pytest.fixture
def published(tmp_path):
    """The checksums of two archives in `site`, made from the folder `copy`."""
    for name in NAMES + CLUTTER:
        files.write_text(tmp_path / "copy" / name, name)
    for part in ("images", "annotations"):
        shutil.make_archive(tmp_path / "site" / part, "gztar", tmp_path / "copy", part)
    return {p.name: hashlib.md5(p.read_bytes()).hexdigest() for p in (tmp_path / "site").iterdir()}


@pytest.fixture
def url(tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_a_server_its_archives_and_a_copy_give_the_same_folder(published, url, tmp_path):
    for number, source in enumerate([url, tmp_path / "site", tmp_path / "copy"]):
        fetch_pets(str(source), out := tmp_path / "out", tmp_path / f"cache{number}", published)
        found = {path.relative_to(out).as_posix() for path in out.rglob("*.*")}
        assert found == {*NAMES, "labels.csv"}
        labels = (out / "labels.csv").read_text().split()
        assert labels == ["image,label", "Bengal_1.jpg,cat", "pug_1.jpg,dog"]


def test_a_changed_or_missing_download_is_refused(published, url, tmp_path):
    with pytest.raises(DataError, match="checksum differs"):
        fetch_pets(url, tmp_path / "out", tmp_path / "cache")
    with pytest.raises(DataError, match="cannot be fetched"):
        fetch_pets(f"{url}moved", tmp_path / "out", tmp_path / "cache", published)
    assert not (tmp_path / "out").exists()
