"""Self-contained pages from templates. Users' text is escaped, and pictures go inside the page."""

import base64
import io
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image


def fill(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("jcnn.report"), autoescape=True, undefined=StrictUndefined
    )
    return environment.get_template(template).render(data_uri=data_uri, **values)


def data_uri(picture: Image.Image | bytes) -> str:
    """Encode a picture as JPEG, or take the bytes of a PNG as they are."""
    if isinstance(picture, bytes):
        return f"data:image/png;base64,{base64.b64encode(picture).decode()}"
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
