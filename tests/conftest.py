import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from tests.projects import free_port

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder that holds the public `data/` and `formats/`, which are never committed."""
    if "JCNN_TEST_DATA" not in os.environ:
        pytest.skip("JCNN_TEST_DATA is not set")
    return Path(os.environ["JCNN_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def bare(tmp_path_factory):
    """An environment with no git identity, no MLflow settings and no model hub."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("GIT_", "MLFLOW_"))}
    return inherited | {
        "HOME": str(tmp_path_factory.mktemp("home")),
        "GIT_CONFIG_NOSYSTEM": "1",
        "HF_HUB_OFFLINE": "1",
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }


def pytest_collection_modifyitems(items):
    """Start the files that run whole projects first, so that the workers finish together."""
    items.sort(
        key=lambda item: item.path.stem not in ("test_pipeline", "test_service", "test_study")
    )


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture(scope="session")
def biased(tmp_path_factory):
    """The toy set, converted and with its masks propagated."""
    from tests import toy

    folder = toy.write(tmp_path_factory.mktemp("biased"))
    dataset = toy.dataset(folder)
    evidence = toy.masks(dataset)
    return SimpleNamespace(folder=folder, dataset=dataset, evidence=evidence)


@pytest.fixture(scope="session")
def trained(biased):
    """The guided model and its baseline, trained on the toy set."""
    from tests import toy

    guided = toy.train(biased.dataset, biased.evidence)
    return SimpleNamespace(guided=guided, plain=toy.train(biased.dataset))


@pytest.fixture(scope="session")
def calibrated(biased, trained, tmp_path_factory):
    from tests import toy

    return toy.calibrated(trained.guided, biased.dataset, tmp_path_factory.mktemp("calibrated"))


@pytest.fixture(scope="session")
def frozen(tmp_path_factory):
    """The two-looks recipe on a toy set, with a tiny transformer of random weights."""
    from tests import toy

    folder = toy.write(tmp_path_factory.mktemp("frozen"), inked=True)
    changes = {"model__backbone": toy.transformer_folder(folder / "vit"), "train__epochs": "auto"}
    dataset = toy.dataset(folder)
    evidence = toy.masks(dataset, **changes)
    guided, plain = (toy.train(dataset, masks, **changes) for masks in (evidence, None))
    return SimpleNamespace(
        folder=folder,
        changes=changes,
        dataset=dataset,
        evidence=evidence,
        guided=guided,
        plain=plain,
    )


@pytest.fixture
def postgres():
    """The address of an empty database, on a PostgreSQL server of its own."""
    debian = map(str, Path("/usr/lib/postgresql").glob("*/bin"))
    initdb = shutil.which("initdb", path=os.pathsep.join([*debian, os.environ["PATH"]]))
    if initdb is None:
        pytest.skip("PostgreSQL is not installed")
    user, port = "nobody" if os.geteuid() == 0 else None, free_port()  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(initdb).with_name(program), "--pgdata", folder, *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--username=team", "--auth=trust", "--no-sync", "--encoding=UTF8")
        run("pg_ctl", "start", "--options", f"-h 127.0.0.1 -p {port} -k {folder} -F")
        yield f"postgresql+psycopg2://team@127.0.0.1:{port}/postgres"
        run("pg_ctl", "stop", "--mode=immediate")


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)
