"""A self-contained HTML page from sections of text, tables and pictures. All text stays text."""

import base64
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path

import jinja2

from dropvae.files import write_bytes


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]  # text, numbers or None
    caption: str = ""


@dataclass(frozen=True)
class Picture:
    image: bytes  # a PNG or WebP file
    caption: str = ""


@dataclass(frozen=True)
class Frame:
    position: float  # on switching series, the frame nearest in position is shown
    label: str
    pictures: Sequence[Picture]


@dataclass(frozen=True)
class Player:
    """Frames with a switch between series and a slider within one."""

    series: Mapping[str, Sequence[Frame]]
    switch_label: str = "Run"
    slider_label: str = "Time"


Block = str | Bullets | Table | Picture | Player  # a string is a paragraph


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


def number(value: object) -> str:
    """A table cell: counts in full, other numbers to 3 or 4 digits, a dash for nothing."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{value:,}"
    if isinstance(value, Real):
        if not math.isfinite(value):
            return "–"
        size = abs(float(value))
        return f"{value:,.0f}" if 1000 <= size < 1e9 else f"{value:.{3 + (size >= 100)}g}"
    return "–" if value is None else str(value)


def _data_url(image: bytes) -> str:
    kind = "webp" if image.startswith(b"RIFF") else "png"
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"


def write_page(path: Path, title: str, sections: Sequence[Section], subtitle: str = "") -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dropvae.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=number, data_url=_data_url, kind=lambda b: type(b).__name__)
    page = environment.get_template("page.html")
    write_bytes(path, page.render(title=title, subtitle=subtitle, sections=sections).encode())
