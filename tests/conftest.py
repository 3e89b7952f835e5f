import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder that holds the public `data/` and `formats/`, which are never committed."""
    if "JCNN_TEST_DATA" not in os.environ:
        pytest.skip("JCNN_TEST_DATA is not set")
    return Path(os.environ["JCNN_TEST_DATA"]).resolve()


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("no CUDA device")
