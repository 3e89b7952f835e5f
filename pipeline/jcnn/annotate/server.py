"""The page's HTTP interface. Requests name tasks by id, so none can name a file."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from flask import Flask, Response, abort, jsonify, request
from matplotlib import colormaps
from PIL import Image
from pydantic import ValidationError
from werkzeug.exceptions import HTTPException

from jcnn.annotate import listing
from jcnn.annotate.clicks import Prompt, Selector
from jcnn.annotate.hints import Heatmaps
from jcnn.annotate.proposals import Proposer
from jcnn.annotate.ranking import Task
from jcnn.annotate.session import Conflict, Session, stretch, working_size
from jcnn.annotate.training import Training
from jcnn.annotations import pictures
from jcnn.annotations.reading import parsing
from jcnn.errors import DataError, JcnnError
from jcnn.report.gallery import draw

AHEAD = 2  # Images that are encoded before their turn.
LARGEST_UPLOAD = 16 * 2**20
NOTHING = "", 204
POLICY = "Content-Security-Policy"
HEADERS = {
    POLICY: "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
Answer = Response | tuple[str, int]
REPORT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; sandbox"


@dataclass(frozen=True)
class Aids:
    proposer: Proposer
    selector: Selector
    heatmaps: Heatmaps
    training: Training
    report: Path


def create_app(session: Session, aids: Aids, finish: Callable[[], None]) -> Flask:
    app, proposed = _guarded_app(), dict[Task, np.ndarray]()

    def find(id: str) -> Task:
        return session.tasks.get(id) or abort(404, "The project has no such image. Reload.")

    def wants_artefacts() -> bool:
        return request.args.get("artefacts") == "true"

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/queue")
    def queue() -> Response:
        return jsonify(listing.queue(session, artefacts=wants_artefacts()))

    @app.get("/search")
    def search() -> Response:
        words = request.args.get("find", "")
        return jsonify(listing.search(session, words, artefacts=wants_artefacts()))

    @app.get("/unsure")
    def unsure() -> Response:
        tasks = aids.proposer.least_sure(session.waiting(artefacts=wants_artefacts()))
        return jsonify([listing.describe(session, task) for task in tasks])

    @app.get("/aids")
    def state_of_aids() -> Response:
        selector = aids.selector
        return jsonify(
            settled=selector.is_settled, clicks=selector.fault, proposals=aids.proposer.fault
        )

    @app.post("/tasks/<id>/open")
    def begin(id: str) -> Response:
        task = find(id)
        tasks = [task, *session.waiting(artefacts=task.is_artefact)[: AHEAD + 1]]
        aids.selector.prepare({one.key: partial(session.picture, one) for one in tasks})
        return jsonify(listing.describe(session, task))

    @app.get("/tasks/<id>/preview")
    def preview(id: str) -> Response:
        pixels, mask = session.preview(task := find(id)), None
        if task in session.saved:
            mask = session.mask(task, (256, 256))
        elif "proposal" in request.args and (proposal := aids.proposer.of(task)):
            mask = proposal.mask
        return _picture(np.asarray(draw(pixels, mask, boldness=3)), "JPEG")

    @app.get("/tasks/<id>/image")
    def image(id: str) -> Response:
        return _picture(session.picture(find(id)), "JPEG", quality=95, subsampling=0)

    @app.get("/tasks/<id>/heatmap")
    def heatmap(id: str) -> Answer:
        task = find(id)
        if (heat := aids.heatmaps.of(task, session.preview(task))) is None:
            return NOTHING
        return _picture(colormaps["inferno"](heat, bytes=True), "PNG")

    @app.get("/tasks/<id>/mask")
    def mask(id: str) -> Answer:
        """The saved mask, or else a proposal."""
        task = find(id)
        if task in session.saved:
            return _mask(session.mask(task))
        if (proposal := aids.proposer.of(task)) is None:
            return NOTHING
        proposed[task] = proposal.mask
        return _mask(stretch(proposal.mask, working_size(task)))

    @app.post("/tasks/<id>/select")
    def select(id: str) -> Response:
        task, prompt = find(id), Prompt.model_validate_json(request.get_data())
        if not (prompt.points or prompt.box):
            abort(400, "Give a point or a box.")
        read, hint = partial(session.picture, task), proposed.get(task)
        return _mask(aids.selector.select(task.key, read, prompt, working_size(task), hint))

    @app.put("/tasks/<id>/mask")
    def save(id: str) -> Response:
        task = find(id)
        mask = _read_upload(request.get_data(), working_size(task))
        session.save(task, mask, request.headers.get("If-Match"))
        if (proposal := proposed.pop(task, None)) is not None and mask.any():
            session.note_match(task, proposal, mask)
        return jsonify(listing.describe(session, task))

    @app.delete("/tasks/<id>/mask")
    def delete(id: str) -> Response:
        session.delete(task := find(id), request.headers.get("If-Match"))
        return jsonify(listing.describe(session, task))

    @app.post("/tasks/<id>/skip")
    def skip(id: str) -> Answer:
        session.skip(find(id))
        return NOTHING

    @app.route("/training", methods=["GET", "POST"])
    def training() -> Response:
        if request.method == "POST":
            aids.selector.prepare({})
            aids.training.start()
        return jsonify(aids.training.progress())

    @app.get("/report")
    def report() -> Response:
        return Response(
            aids.report.read_bytes(), headers={POLICY: REPORT_POLICY}, mimetype="text/html"
        )

    @app.post("/finish")
    def stop() -> Response:
        response = Response(status=204)
        response.call_on_close(finish)
        return response

    return app


def _guarded_app() -> Flask:
    """Return an app that answers only its own page, and explains faults in plain text."""
    app = Flask(__name__)
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=LARGEST_UPLOAD)

    @app.before_request
    def refuse_other_origins() -> None:
        if request.origin not in (None, f"http://{request.host}"):
            abort(403, "Only jcnn's own page may call this server.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        for name, value in HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    @app.errorhandler(HTTPException)
    def refusal(error: HTTPException) -> Response:
        return Response(error.description, error.code, mimetype="text/plain")

    @app.errorhandler(JcnnError)
    @app.errorhandler(ValidationError)
    @app.errorhandler(OSError)
    def fault(error: Exception) -> Response:
        status = 412 if isinstance(error, Conflict) else 500 if isinstance(error, OSError) else 422
        return Response(str(error), status, mimetype="text/plain")

    return app


def _mask(mask: np.ndarray) -> Response:
    return _picture(mask, "PNG", transparency=0, compress_level=1)


def _picture(pixels: np.ndarray, kind: str, **options: int) -> Response:
    Image.fromarray(pixels).save(buffer := io.BytesIO(), kind, **options)
    return Response(buffer.getvalue(), mimetype=Image.MIME[kind])


def _read_upload(content: bytes, size: tuple[int, int]) -> np.ndarray:
    """Return the pixels that are neither transparent nor black."""
    with parsing("The mask"), pictures.open_bytes(io.BytesIO(content)) as picture:
        if picture.size != size[::-1]:
            raise DataError(f"it is {picture.width}x{picture.height}, not {size[1]}x{size[0]}")
        rgba = np.asarray(picture.convert("RGBA"))
    return np.asarray((rgba[..., 3] > 127) & rgba[..., :3].any(-1))
