"""Pictures as the bytes of a file."""

import io
from typing import Any

from PIL import Image

THUMBNAIL = (128, 128)
"""The most that a study keeps of a picture, and that a report shows."""


def encoded(picture: Image.Image, kind: str = "png", **options: Any) -> bytes:
    content = io.BytesIO()
    picture.save(content, kind, **options)
    return content.getvalue()
