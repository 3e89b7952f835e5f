"""Open the project in the working directory for drawing, and version what was drawn."""

import logging
import signal
import tempfile
import webbrowser
from pathlib import Path
from threading import Thread

import pandas as pd
from werkzeug.serving import make_server

from jcnn import config, layout
from jcnn.annotate.hints import Estimates, Heatmaps
from jcnn.annotate.server import create_app
from jcnn.annotate.session import Session
from jcnn.data.dataset import Dataset
from jcnn.data.demo import write_demo
from jcnn.errors import DataError, JcnnError
from jcnn.intake.convert import convert
from jcnn.intake.output import read_problems
from jcnn.intake.problems import describe
from jcnn.project import history
from jcnn.report.spreadsheet import write_csv
from jcnn.tracking import store


def open_session() -> Session:
    """Convert the data as it is now, apart from build/, which may be missing or out of date."""
    settings, folder = config.load(layout.PARAMS), layout.home() / layout.DRAWN
    if settings.data.images.is_relative_to(layout.DEMO) and not layout.DEMO.exists():
        write_demo(layout.DEMO)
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


def serve(session: Session, port: int, *, browser: bool) -> None:
    """Serve the page until it is finished or the process is told to stop."""
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    home = layout.home()
    app = create_app(session, Estimates(home), Heatmaps(home), lambda: server.shutdown())
    server = make_server("127.0.0.1", port, app, threaded=True)
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    address = f"http://127.0.0.1:{server.port}"
    print(f"Draw at {address} (Ctrl+C stops it).", flush=True)
    if browser:
        Thread(target=webbrowser.open, args=[address], daemon=True).start()
    server.serve_forever()
    if layout.DRAWN.is_dir():
        _version(home)
        print(f"DVC has versioned {layout.DRAWN}. Run `dvc repro` to train on its masks.")


def _version(home: Path) -> None:
    try:
        with store.turn(home), history.open_dvc(home) as repository:
            repository.add(str(home / layout.DRAWN), relink=False)
    except JcnnError as error:
        raise JcnnError(
            f"The masks are saved, but not versioned. Run `dvc add {layout.DRAWN}`.\n{error}"
        ) from None
