"""The page's HTTP interface. Requests name tasks by id, so none can name a file."""

import io
from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np
from flask import Flask, Response, abort, jsonify, request
from matplotlib import colormaps
from PIL import Image
from werkzeug.exceptions import HTTPException

from jcnn.annotate.hints import Estimates, Heatmaps
from jcnn.annotate.ranking import Task
from jcnn.annotate.session import Session, stretch, working_size
from jcnn.annotations import pictures
from jcnn.annotations.names import folded
from jcnn.annotations.reading import parsing
from jcnn.errors import DataError, JcnnError

MOST_LISTED = 30
LARGEST_UPLOAD = 16 * 2**20
NOTHING = "", 204
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
Answer = Response | tuple[str, int]


def create_app(
    session: Session, estimates: Estimates, heatmaps: Heatmaps, finish: Callable[[], None]
) -> Flask:
    app = _guarded_app()

    def find(id: str) -> Task:
        return session.tasks.get(id) or abort(404, "The project has no such image. Reload.")

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/queue")
    def queue() -> Response:
        return jsonify(_queue(session, request.args.get("find", "")))

    @app.get("/tasks/<id>/preview")
    def preview(id: str) -> Response:
        return _picture(session.preview(find(id)), "JPEG")

    @app.get("/tasks/<id>/image")
    def image(id: str) -> Response:
        return _picture(session.picture(find(id)), "JPEG", quality=95, subsampling=0)

    @app.get("/tasks/<id>/heatmap")
    def heatmap(id: str) -> Answer:
        task = find(id)
        if (heat := heatmaps.of(task, session.preview(task))) is None:
            return NOTHING
        return _picture(colormaps["inferno"](heat, bytes=True), "PNG")

    @app.get("/tasks/<id>/mask")
    def mask(id: str) -> Answer:
        task = find(id)
        found = session.saved_mask(task) if task in session.saved else estimates.of(task)
        if found is None:
            return NOTHING
        return _picture(stretch(found, working_size(task)), "PNG", transparency=0)

    @app.put("/tasks/<id>/mask")
    def save(id: str) -> Answer:
        task = find(id)
        session.save(task, _read_upload(request.get_data(), working_size(task)))
        return NOTHING

    @app.delete("/tasks/<id>/mask")
    def delete(id: str) -> Answer:
        session.delete(find(id))
        return NOTHING

    @app.post("/tasks/<id>/skip")
    def skip(id: str) -> Answer:
        session.skip(find(id))
        return NOTHING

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
        response.headers.update(HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def refusal(error: HTTPException) -> Response:
        return Response(error.description, error.code, mimetype="text/plain")

    @app.errorhandler(JcnnError)
    @app.errorhandler(OSError)
    def fault(error: Exception) -> Response:
        return Response(
            str(error), 500 if isinstance(error, OSError) else 422, mimetype="text/plain"
        )

    return app


def _queue(session: Session, words: str) -> dict[str, Any]:
    def listed(tasks: list[Task]) -> list[dict[str, Any]]:
        wanted = folded(words).split()
        found = (t for t in tasks if all(w in folded(f"{t.image} {t.label}") for w in wanted))
        return [
            {
                "id": task.id,
                "image": task.image,
                "label": task.label,
                "saved": task in session.saved,
            }
            for task in islice(found, MOST_LISTED)
        ]

    waiting, clear, undecided = session.waiting(), session.clear_classes(), session.open_classes()
    return {
        "waiting": listed(waiting),
        "saved": listed(list(session.saved)[::-1]),
        "counts": {"waiting": len(waiting), "saved": len(session.saved)},
        "classes": [
            {"label": label, "masks": count, "clear": label in clear, "open": label in undecided}
            for label, count in session.mask_counts().items()
        ],
    }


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
