"""A page that needs no network and no other file: its markup, styles, scripts and data, put together."""

import base64
import io
import json
import os
import zlib
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np
from PIL import Image

from dimred_cli.files import atomic_write

Packed = dict[str, str]

# zlib's usual level takes three or four times as long, to save under a tenth.
COMPRESSION = 4


def packed(values: np.ndarray | list[str]) -> Packed:
    """Numbers or texts, compressed. The page's ``unpack`` makes a typed array or a list of them again."""
    if isinstance(values, list):
        kind, content = "json", json.dumps(values, separators=(",", ":")).encode()
    else:
        kind, content = values.dtype.name, values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes()
    # Bytes, such as pixels, hold little but runs of one value, which are far quicker to look for.
    packer = zlib.compressobj(
        COMPRESSION, strategy=zlib.Z_RLE if kind == "uint8" else zlib.Z_DEFAULT_STRATEGY
    )
    return {"packed": kind, "base64": base64.b64encode(packer.compress(content) + packer.flush()).decode()}


def size_of(data: Any) -> int:
    """The bytes that ``data`` takes in a page."""
    return len(_as_json(data))


def _as_json(data: Any) -> str:
    # With no "<" in it, no cell can end the script element.
    return json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def picture_uri(picture: Image.Image) -> str:
    """The source of an image. Lossless WebP takes about half the room of a PNG."""
    file = io.BytesIO()
    picture.save(file, "webp", lossless=True)
    return "data:image/webp;base64," + base64.b64encode(file.getvalue()).decode()


def _assets(folder: str, suffix: str) -> str:
    """The text of a folder's files of one kind. Each script only declares things, so their order is free."""
    found = (files("dimred_cli.report") / "html_assets" / folder).iterdir()
    chosen = sorted((file for file in found if file.name.endswith(suffix)), key=lambda file: file.name)
    return "\n".join(file.read_text(encoding="utf-8") for file in chosen)


def write_page(path: str | os.PathLike[str], kind: str, title: str, data: Any, **markup: str) -> int:
    """
    Write the page whose files are in ``html_assets/KIND``, and return its size in bytes. ``markup`` fills the places
    in its body, and ``data`` goes to its script's ``start``.
    """
    page = Template(_assets("shared", ".html")).substitute(
        title=escape(title),
        style=_assets("shared", ".css") + _assets(kind, ".css"),
        body=Template(_assets(kind, ".html")).substitute(markup),
        data=_as_json(data),
        script=_assets("shared", ".js") + _assets(kind, ".js"),
    )
    content = page.encode(errors="replace")
    with atomic_write(path) as file:
        file.write(content)
    return len(content)
