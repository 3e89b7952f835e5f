"""Time jcnn beside a tuned rival, in one run. Commands are timed whole, start-up included.

    python -m benchmarks.speed WORK [PART ...]

`model`, `predict` and `grid` need JCNN_TEST_DATA. `predict` and `serve` use the models that `model`
leaves in WORK. A GPU is used if there is one.
"""

import argparse
import base64
import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd

from benchmarks import synthetic
from jcnn.planning.backbones import DINO_BASE, DINO_SMALL

PYTHON = sys.executable
RIVAL = PYTHON, Path(__file__).with_name("ordinary.py")
FIT = "import jcnn; jcnn.fit('data/images', 'data/masks').save('model')"
REQUESTS = 24


def seconds(folder, *command, **variables):
    started, environment = time.perf_counter(), os.environ | variables
    subprocess.run([*map(str, command)], cwd=folder, env=environment, check=True, stdout=sys.stderr)
    return time.perf_counter() - started


def report(work, own, rival, other):
    print(f"{work}: {own:.1f} s; {rival}: {other:.1f} s; {other / own:.2f}× as fast", flush=True)


def waterbirds(work):
    from benchmarks import cases

    if not (data := work / "data").exists():
        cases.make("waterbirds", data, seed=0)
        table = pd.read_csv(cases.SHARED / "data/waterbirds/labels.csv")
        table[["image", "background"]].to_csv(work / "groups.csv", index=False, header=False)
    return data


def model(work):
    """From folders to a model. The rival is given every image's group, and jcnn ten masks."""
    waterbirds(work)
    own = seconds(work, PYTHON, "-c", FIT)
    for name, backbone in (("base", DINO_BASE), ("small", DINO_SMALL)):
        other = seconds(work, *RIVAL, "probe", backbone, "data/images", "groups.csv", f"{name}.npz")
        report("jcnn.fit", own, f"a group-balanced probe of DINOv2-{name}", other)


def predict(work):
    """1,000 photos: the holdout, which also scores each model, and some training images."""
    from benchmarks import cases

    data = waterbirds(work)
    shutil.copytree(data / "holdout", photos := work / "photos", dirs_exist_ok=True)
    for path in sorted(data.glob("images/*/*"))[: 1000 - len(list(data.glob("holdout/*")))]:
        shutil.copy(path, photos)
    (few := work / "few").mkdir(exist_ok=True)
    for path in sorted(photos.iterdir())[:20]:
        shutil.copy(path, few)

    def scored(name, *command):
        taken = seconds(work, *command)
        print(f"  {name}: worst group {cases.score(data, work / 'a.csv')['worst_group']}")
        return taken

    own = "jcnn", "predict", "--model=model", "--csv=a.csv"
    seconds(work, *RIVAL, "export", "base.npz")
    quick = seconds(work, *own, few)
    rivals = {
        runtime: seconds(work, *RIVAL, "predict", "base.npz", few, "a.csv", runtime)
        for runtime in ("torch", "onnx", "onnx-int8")
    }
    for runtime, other in rivals.items():
        report("jcnn predict, 20 photos", quick, runtime, other)
    taken = scored("jcnn", *own, photos)
    # Exact ONNX does twice the work of bf16 where the device has that, and is then not run in full.
    for runtime in ("torch", "onnx-int8", *["onnx"] * (rivals["onnx"] < 0.7 * rivals["torch"])):
        other = scored(runtime, *RIVAL, "predict", "base.npz", photos, "a.csv", runtime)
        report("jcnn predict, 1,000 photos", taken, f"DINOv2-base in {runtime}", other)
    other = scored("small", *RIVAL, "predict", "small.npz", photos, "a.csv")
    report("jcnn predict, 1,000 photos", taken, "DINOv2-small in torch", other)


def grid(work):
    """A single run is a study of one cell from an empty cache. Each takes one core, as a cell does.

    Time grows evenly with the size, so the middle size stands for all seven.
    """
    data = waterbirds(work)

    def project(name):
        seconds(
            work, "jcnn", "init", name, f"--images={data}/images", f"--annotations={data}/masks"
        )
        return work / name

    own = seconds(project("grid"), "jcnn", "study", "grid")
    cells = pd.read_csv(work / "grid/studies/results/grid/results.csv")
    size, masks = (int(cells[f"data.{key}"].median()) for key in ("train_size", "mask_count"))

    def single(count):
        (folder := project(f"single-{count}")).joinpath("studies/one.yaml").write_text(
            f"settings: {{data.train_size: {size}}}\nvary: {{data.mask_count: [{count}]}}"
        )
        return seconds(folder, "jcnn", "study", "one", OMP_NUM_THREADS="1")

    with ThreadPoolExecutor(2) as pool:
        baseline, guided = pool.map(single, (0, masks))
    total = sum(guided if count else baseline for count in cells["data.mask_count"])
    print(f"  A single run takes {baseline:.0f} s without masks, and {guided:.0f} s with them")
    report(
        f"The grid of {len(cells)} cells", own, "single runs on all cores", total / os.cpu_count()
    )


@contextmanager
def serving(work):
    """Log WORK/model as the pipeline does, and serve it with MLflow."""
    import mlflow

    from jcnn.tracking.publish import log_model

    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{work}/mlflow.db"
    experiment = mlflow.create_experiment(f"serve-{port}", (work / "artifacts").as_uri())
    with mlflow.start_run(experiment_id=experiment):
        uri = f"models:/speed/{log_model(work / 'model', 'speed')}"
    command = f"mlflow models serve -m {uri} --env-manager local --port {port}".split()
    server = subprocess.Popen(command, process_group=0, stdout=subprocess.DEVNULL)
    try:
        while server.poll() is None:
            with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
                break
            time.sleep(0.5)
        yield f"http://127.0.0.1:{port}/invocations"
    finally:
        os.killpg(server.pid, 9)


def serve(work):
    import torch

    import jcnn
    from jcnn.device import choose_device, keep_freed_memory, to_unit_range
    from jcnn.intake.photos import read_fitted

    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    keep_freed_memory()
    synthetic.add_photos(work / "served", range(1), (500, 375), masks=0)
    photo, network, device = (
        work / "served/images/a/0.jpg",
        jcnn.load_model(work / "model"),
        choose_device(),
    )
    body = json.dumps(
        {"dataframe_records": [{"image": base64.b64encode(photo.read_bytes()).decode()}]}
    )
    image = to_unit_range(device.upload(next(read_fitted(photo, network.spec.size))[1][None]))
    device.place(network)

    def alone():
        with torch.no_grad(), device.autocast():
            network.assess(*network.embed(image)).cpu()

    def milliseconds(call):
        started = time.perf_counter()
        call()
        return 1000 * (time.perf_counter() - started)

    with serving(work) as url:

        def ask(_=None):
            request = urllib.request.Request(
                url, body.encode(), {"Content-Type": "application/json"}
            )
            urllib.request.urlopen(request).read()

        own, served = (
            statistics.median(milliseconds(call) for _ in range(REQUESTS)) for call in (alone, ask)
        )
        print(f"One request: {served:.1f} ms; the model alone: {own:.1f} ms")
        for clients in (1, 2, 4, 8):
            with ThreadPoolExecutor(clients) as pool:
                taken = milliseconds(lambda: list(pool.map(ask, range(2 * REQUESTS))))
            print(f"  {clients} clients: {2000 * REQUESTS / taken:.1f} requests a second")


def convert(work):
    """The time of a further photo is the difference between a large folder and one of 600."""
    stages = "from stages import convert, inventory; inventory.main(); convert.main()"
    for size, count in {(128, 128): 12_600, (500, 375): 4_600, (1920, 1080): 1_600}.items():
        times = []
        for photos in (600, count):
            synthetic.add_photos(folder := work / "convert", range(photos), size, masks=0)
            (folder / "params.yaml").write_text(
                "data: {images: images, annotations: [], labels: null}"
            )
            own = seconds(
                folder,
                PYTHON,
                "-c",
                stages,
                PYTHONPATH=f"{Path.cwd()}:{os.getenv('PYTHONPATH', '')}",
            )
            times.append(
                (own, seconds(folder, *RIVAL, "read", "images", 128 * size[1] // size[0], 128))
            )
            shutil.rmtree(folder)
        report(
            f"convert, {count:,} photos of {size[0]}×{size[1]}",
            times[1][0],
            "one pass",
            times[1][1],
        )
        own, other = (1000 * (many - few) / (count - 600) for few, many in zip(*times, strict=True))
        print(f"  A further photo: {own:.2f} ms and {other:.2f} ms; {other / own:.2f}× as fast")


PARTS = {part.__name__: part for part in (model, predict, serve, grid, convert)}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("work", type=lambda text: Path(text).resolve())
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    for name in given.parts:
        PARTS[name](given.work)


if __name__ == "__main__":
    main()
