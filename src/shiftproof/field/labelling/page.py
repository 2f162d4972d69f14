"""label.html: one offline file in which someone who knows the classes labels the next images."""

import base64
import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2
from PIL import Image

from shiftproof.core import files
from shiftproof.core.pictures import encoded
from shiftproof.data.decoding import decoding_threads
from shiftproof.data.storage import version_of
from shiftproof.field.labelling.matching import as_listed, token
from shiftproof.field.labelling.spelling import CANT_TELL, NONE_OF_THESE, other_answers

PAGE = "label.html"
MOST_IMAGES = 300
EXAMPLES_A_CLASS = 3
TEMPLATES = jinja2.PackageLoader("shiftproof.field.labelling")
_SHARED_SCRIPTS = ("pieces.js", "picker.js", "labeller.js")
_SIDE = 2048
_LOSSLESS_SIDE = 128
_MOST_EXAMPLES = 600
_EXAMPLE_PIXELS = 16 * 10**6  # Of all examples together.
_MOST_PICTURE_BYTES = 17 * 10**6  # The page still fits in a mail of 25 MB.
_KEYS = {NONE_OF_THESE: "n", CANT_TELL: "c"}


class Shown(NamedTuple):
    """An image to label. `name` is its path below the field's folder."""

    name: str
    purpose: str
    fingerprint: str
    file: Path | None


def write_page(
    folder: Path,
    asked: Sequence[Shown],
    picture: Callable[[int], Image.Image],
    classes: Sequence[str],
    examples: Mapping[str, Sequence[Image.Image]],
    *,
    done: int,
    later: int,
) -> None:
    """Write the page for as many of `asked` as fit in a mail.

    Args:
        asked: At most `MOST_IMAGES`, in the order in which to label them.
        picture: Gives the image at a position in `asked`. It is called from several threads, and
            not for an unchanged file that the last page showed.
        examples: Training images of each class, if there are any. The first three are shown.
        done: How many labels there are already. "Can't tell" is none.
        later: How many more images have no label.
    """
    each = min(EXAMPLES_A_CLASS, max(1, _MOST_EXAMPLES // max(1, len(classes))))
    side = min(_SIDE, int((_EXAMPLE_PIXELS / max(1, each * len(classes))) ** 0.5))
    uris = {name: [_uri(x, side) for x in examples.get(name, ())[:each]] for name in classes}
    room = _MOST_PICTURE_BYTES - sum(len(uri) for own in uris.values() for uri in own)
    images = _images(asked, picture, _earlier_pictures(folder / PAGE), room)
    content = {
        "job": token(os.fsencode(folder.resolve())),
        "round": token(repr(([x[:3] for x in asked], list(classes))).encode()),
        "done": done,
        "later": later + len(asked) - len(images),
        "images": images,
    }
    page, _ = render(TEMPLATES, PAGE, ["offline.js"], content=content | choices(classes, uris))
    files.write_bytes(folder / PAGE, page.encode())


def choices(classes: Sequence[str], examples: Mapping[str, Sequence[str]]) -> dict[str, object]:
    """The answers, as picker.js takes them. `examples` are the addresses of pictures."""
    return {
        "classes": [{"name": as_listed(x), "examples": examples.get(x, [])} for x in classes],
        "others": [{"name": name, "key": _KEYS[name]} for name in other_answers(classes)],
    }


def render(
    loader: jinja2.BaseLoader, template: str, scripts: Sequence[str], **values: object
) -> tuple[str, str]:
    """A page with its script inside, and the digest by which its policy allows just that script."""
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    sources = [loader.get_source(environment, name)[0] for name in (*_SHARED_SCRIPTS, *scripts)]
    script = "\n".join(['"use strict";', *sources]).replace("\r\n", "\n")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return environment.get_template(template).render(script=script, digest=digest, **values), digest


def for_browser(picture: Image.Image, side: int, kind: str) -> tuple[bytes, str]:
    """At most `side` pixels long, and its media type. A tiny one loses nothing."""
    if picture.mode not in ("L", "RGB"):
        picture = picture.convert("RGB")
    is_tiny = max(picture.size) <= _LOSSLESS_SIDE
    if (scale := side / max(picture.size)) < 1:
        width, height = (max(1, round(length * scale)) for length in picture.size)
        picture = picture.resize((width, height), Image.Resampling.HAMMING, reducing_gap=1.2)
    bare = picture.copy()
    bare.info = {}  # The page is passed on, and a file's comments must not go with it.
    if is_tiny:
        return encoded(bare), "image/png"
    options = {"webp": {"quality": 80, "method": 1}, "jpeg": {"quality": 90}}[kind]
    return encoded(bare, kind, **options), f"image/{kind}"


def data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _images(
    asked: Sequence[Shown],
    picture: Callable[[int], Image.Image],
    earlier: Mapping[str, str],
    room: int,
) -> list[dict[str, str]]:
    def image(at: int) -> dict[str, str]:
        name, purpose, fingerprint, file = asked[at]
        version = file and version_of(file)
        source = token(repr((name, fingerprint, version)).encode()) if version else ""
        src = (source and earlier.get(source)) or _uri(picture(at), _SIDE)
        cells = {"name": as_listed(name), "purpose": purpose, "fingerprint": fingerprint}
        return cells | {"source": source, "src": src}

    images = []
    with decoding_threads() as pool:
        for each in pool.map(image, range(len(asked))):
            if (room := room - len(each["src"])) < 0:
                break
            images.append(each)
    return images


def _earlier_pictures(page: Path) -> dict[str, str]:
    """Those of the last run's page, by their file's version. Large photos decode slowly."""
    try:
        content = page.read_text("utf-8").partition('type="application/json">')[2]
        images = json.JSONDecoder().raw_decode(content)[0]["images"]
        return {image["source"]: image["src"] for image in images}
    except (OSError, ValueError, LookupError, TypeError):
        return {}


def _uri(picture: Image.Image, side: int) -> str:
    return data_uri(*for_browser(picture, side, "webp"))
