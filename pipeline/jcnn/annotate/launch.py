"""Open the project in the working directory for drawing, and version what was drawn."""

import logging
import signal
import tempfile
import webbrowser
from pathlib import Path
from threading import Lock, Thread

import pandas as pd
from werkzeug.serving import make_server

from jcnn import config, layout
from jcnn.annotate.clicks import Selector
from jcnn.annotate.hints import Estimates, Heatmaps
from jcnn.annotate.proposals import Proposer
from jcnn.annotate.server import Aids, create_app
from jcnn.annotate.session import Session
from jcnn.annotate.training import Training, require_all_masks, version_masks
from jcnn.data.dataset import Dataset
from jcnn.data.demo import write_demo
from jcnn.errors import DataError
from jcnn.intake.convert import convert
from jcnn.intake.output import read_problems
from jcnn.intake.problems import describe
from jcnn.report.spreadsheet import write_csv


def open_session() -> Session:
    """Convert the data as it is now, apart from build/, which may be missing or out of date."""
    settings, folder = config.load(layout.PARAMS), layout.home() / layout.DRAWN
    if settings.data.images.is_relative_to(layout.DEMO) and not layout.DEMO.exists():
        write_demo(layout.DEMO)
    require_all_masks(layout.home())
    with tempfile.TemporaryDirectory() as scratch:
        converted = Path(scratch, "dataset")
        convert(settings, converted, layout.cache(), layout.splits_record(), folder)
        dataset, problems = Dataset(converted, layout.cache()), read_problems(converted)
    if stops := [problem for problem in problems if problem.cause.stops]:
        raise DataError(f"The data must be corrected first.\n{describe(stops)}")
    return Session(settings, dataset, problems, layout.home())


def write_ranking(session: Session, path: Path) -> int:
    """Write the masks that are still to draw, in the page's order, and return how many."""
    rows = [
        (rank, str(session.images / task.image), task.label)
        for rank, task in enumerate(session.waiting(), start=1)
    ]
    write_csv(pd.DataFrame(rows, columns=["rank", "image", "label"]), path)
    return len(rows)


def gather_aids(session: Session, sam: str) -> Aids:
    home, importing = layout.home(), Lock()  # Two threads must not import large libraries at once.
    estimates, heatmaps = Estimates(home), Heatmaps(home)
    session.put_first(lambda task: task.is_artefact and estimates.carries_mark(task))
    proposer = Proposer(session, estimates, importing)
    selector = Selector(sam, importing)  # Last, as it starts to load.
    return Aids(proposer, selector, heatmaps, Training(home), home / layout.REPORT)


def serve(session: Session, port: int, sam: str, *, view: str, browser: bool) -> None:
    """Serve the page until it is finished or the process is told to stop.

    Args:
        view: What the page opens on: "", "#artefacts" or "#unsure".
    """
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    aids = gather_aids(session, sam)
    app = create_app(session, aids, lambda: server.shutdown())
    server = make_server("127.0.0.1", port, app, threaded=True)
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    address = f"http://127.0.0.1:{server.port}/{view}"
    print(f"Draw at {address} (Ctrl+C stops it).", flush=True)
    if browser:
        Thread(target=webbrowser.open, args=[address], daemon=True).start()
    server.serve_forever()
    aids.selector.close()
    aids.training.wait()
    if version_masks(layout.home()):
        print(f"DVC has versioned {layout.DRAWN}. `dvc repro` trains on any new masks.")
