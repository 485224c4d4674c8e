"""Builders of self-contained HTML pages, which run no scripts and fetch no resources."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; margin: 2em auto; max-width: 72em; padding: 0 1em }
h1, h3, td { overflow-wrap: anywhere }
h2 { margin-top: 1.8em; border-bottom: 1px solid #ccc }
figure { display: inline-block; margin: 0 .8em .8em 0; vertical-align: top; max-width: 100% }
figcaption { font-size: 13px; color: #555; width: 0; min-width: 100% }
img { max-width: 100%; vertical-align: middle }
img[src^="data:image/png"] { image-rendering: pixelated }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
td, th { padding: .15em .7em; text-align: right; border-bottom: 1px solid #eee }
td:first-child, th:first-child { text-align: left }
[role=alert] { background: #fde3a7; padding: .5em .8em }
span { display: inline-block; height: .85em }
"""


class Html(str):
    """Trusted markup. Any other text is escaped when it is inserted into a page."""


def join_html(parts: Iterable[object]) -> Html:
    return Html("".join(part if isinstance(part, Html) else escape(str(part)) for part in parts))


def make_tag(name: str, *content: object, **attributes: object) -> Html:
    attribute_text = "".join(f' {key}="{escape(str(value))}"' for key, value in attributes.items())
    start_tag = f"<{name}{attribute_text}>"
    return Html(start_tag if name == "img" else f"{start_tag}{join_html(content)}</{name}>")


def make_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> Html:
    body = (make_tag("tr", *(make_tag("td", cell) for cell in row)) for row in rows)
    return make_tag("table", make_tag("tr", *(make_tag("th", cell) for cell in header)), *body)


def make_swatch(color: Sequence[int], width_px: float = 13) -> Html:
    return make_tag("span", style=f"width:{width_px:.0f}px;background:rgb{tuple(color)}")


def make_image(
    pixels: NDArray[np.uint8], width_px: int, alt_text: str, file_format: str = "png"
) -> Html:
    Image.fromarray(pixels).save(file := io.BytesIO(), file_format, quality=90, subsampling=0)
    url = f"data:image/{file_format};base64,{base64.b64encode(file.getvalue()).decode()}"
    return make_tag("img", src=url, width=width_px, alt=alt_text)


def make_figure(
    pixels: NDArray[np.uint8], width_px: int, caption: str, file_format: str = "png"
) -> Html:
    image = make_image(pixels, width_px, caption, file_format)
    return make_tag("figure", image, make_tag("figcaption", caption))


def render_document(title: str, *body: object) -> bytes:
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    meta = f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{policy}">'
    head = make_tag("head", Html(meta), make_tag("title", title), make_tag("style", Html(_STYLE)))
    page = make_tag("html", head, make_tag("body", make_tag("h1", title), *body), lang="en")
    return f"<!doctype html>{page}".encode(errors="backslashreplace")
