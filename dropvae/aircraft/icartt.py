"""ICARTT files of format index 1001: their names, headers and rows."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from dropvae.aircraft.columns import Columns, choose, to_numbers
from dropvae.aircraft.units import stated
from dropvae.errors import InputError

FIRST_LINE = re.compile(r"\s*(\d+)[,\s]+([1-4]\d{3})(?:[,\s]+V\w+)?[,\s]*", re.IGNORECASE)
NUMBER = re.compile(r"[-+]?\d+\.?\d*(?:[eE][-+]?\d+)?")
FILE_NAME = re.compile(
    r"(?P<data>.+)_(?P<location>[^_]+)_(?P<date>\d{8})(?P<clock>\d{0,6})"
    r"_r(?P<revision>\d+|[a-z])(?:_l(?P<leg>\d+))?(?P<rest>_.*)?"
)
STANDARD_FLAGS = {"LLOD_FLAG": -8888.0, "ULOD_FLAG": -7777.0}


@dataclass(frozen=True)
class FileName:
    """What ``dataID_locationID_YYYYMMDD_R#[_L#]`` says, in any letter case."""

    series: str  # the same for all revisions of one file
    platform: str
    date: str
    revision: int  # the preliminary RA, RB, ... are negative, so they come before R0
    leg: int | None

    @classmethod
    def parse(cls, path: Path) -> Self | None:
        if not (match := FILE_NAME.fullmatch(path.stem.casefold())):
            return None
        data, location, date, clock, revision, leg, rest = match.groups("")
        return cls(
            series="_".join([data, location, date, clock, leg, rest]),
            # A merge names its aircraft at the end of the data ID.
            platform=(data.rpartition("-")[2] if location == "merge" else location).upper(),
            date=date,
            revision=int(revision) if revision.isdigit() else ord(revision) - ord("z") - 1,
            leg=int(leg) if leg else None,
        )


@dataclass(frozen=True)
class Header:
    """Each tuple has an entry for every column, the time first."""

    length: int
    date: pd.Timestamp
    interval_s: float | None
    names: tuple[str, ...]
    units: tuple[str | None, ...]
    scales: tuple[float, ...]
    flags: tuple[tuple[float, ...], ...]  # missing, and beyond either limit of detection


def _fields(line: str) -> list[str]:
    line = line.strip().rstrip(", \t")
    return [field.strip() for field in line.split("," if "," in line else None)]


def _name_and_units(line: str) -> tuple[str, str | None]:
    """From "name, units, description", or the "name (units)" and "name units" of old files."""
    if parts := re.match(r"\s*([^\s,(\[]+)\s*[(\[]([^)\]]*)[)\]][^,]*$", line):
        return parts[1], stated(parts[2])
    name, units, *_ = *(line.split(",") if "," in line else line.split(None, 1)), "", ""
    bracketed = re.fullmatch(r"\s*[(\[]([^()]*)[)\]]\s*", units)
    return name.strip(), stated(bracketed[1] if bracketed else units)


def parse_header(lines: Sequence[str], label: str) -> Header:
    """The header at the start of a file's lines."""
    if not (first := FIRST_LINE.fullmatch(lines[0] if lines else "")):
        raise InputError(f"{label}, line 1: expected '<header lines>, 1001' as ICARTT begins")
    if first[2] != "1001":
        raise InputError(f"{label}: ICARTT format index {first[2]} is not supported, only 1001")
    length = int(first[1])
    if not 15 <= length <= len(lines):
        raise InputError(f"{label}: line 1 announces {length} header lines of {len(lines)} in all")

    def numbers(at: int, what: str, count: int | None = None) -> list[float]:
        try:
            values = [float(field) for field in _fields(lines[at])]
        except ValueError:
            values = []
        if not values or len(values) != (count or len(values)):
            raise InputError(f"{label}, line {at + 1}: expected {what}, got {lines[at][:60]!r}")
        return values

    try:
        date = pd.to_datetime(" ".join(_fields(lines[6])[:3]), format="%Y %m %d")
    except ValueError:
        date = pd.NaT
    if pd.isna(date):
        raise InputError(f"{label}, line 7: expected year, month, day, got {lines[6][:60]!r}")
    interval_s = numbers(7, "the sampling interval")[0]
    announced = numbers(9, "the number of variables", 1)[0]
    if announced not in range(1, length - 13):
        raise InputError(f"{label}, line 10: {announced:g} variables do not fit the header")
    count = int(announced)
    scales = numbers(10, f"{count} scale factors", count)
    if not (np.isfinite(scales).all() and all(scales)):
        raise InputError(f"{label}, line 11: a scale factor is zero or not finite")
    missing = numbers(11, f"{count} missing-value flags", count)

    described = [_name_and_units(line) for line in (lines[8], *lines[12 : 12 + count])]
    names = _fields(lines[length - 1])
    listed, named = [name.casefold() for name, _ in described], [name.casefold() for name in names]
    if len(names) != count + 1 or not set(listed) & set(named):
        raise InputError(
            f"{label}, line {length}: expected the names of {count + 1} columns, got "
            f"{lines[length - 1][:60]!r}; is the header length on line 1 right?"
        )
    if listed != named and sorted(listed) == sorted(named):
        raise InputError(f"{label}, line {length}: the columns are not in the order of the header")

    limits = []
    for key, standard in STANDARD_FLAGS.items():
        said = [line for line in lines[12 + count : length] if line.upper().strip().startswith(key)]
        limits.append([float(n) for line in said for n in NUMBER.findall(line)] or [standard])
    flags = [
        (
            flag,
            *(v for limit in limits for v in (limit[i : i + 1] if len(limit) == count else limit)),
        )
        for i, flag in enumerate(missing)
    ]
    return Header(
        length=length,
        date=date,
        interval_s=interval_s if 0 < interval_s < np.inf else None,
        names=tuple(names),
        units=tuple(units for _, units in described),
        scales=(1.0, *scales),
        flags=(tuple(flag for flag in missing if flag < 0), *flags),
    )


def begins_as_icartt(path: Path) -> bool:
    """Read as a plain table, such a file would lose its flags and scale factors."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return bool(FIRST_LINE.fullmatch(file.readline(100)))


def read_icartt(
    path: Path, patterns: Iterable[str] = ("*",), missing: Iterable[float | str] = ()
) -> Columns:
    """The time and the columns that match the patterns, scaled, with flags as NaN."""
    # Names and numbers are ASCII; only comments can hold what does not decode.
    text = path.read_text("utf-8-sig", errors="replace")
    lines = text.rstrip("\0\x1a \t\n").split("\n")
    header = parse_header(lines, str(path))
    chosen = sorted({0, *choose(header.names, patterns)})
    rows = _parse_rows(lines, header, chosen, str(path))
    for at, position in enumerate(chosen):
        values = to_numbers(rows.iloc[:, at], str(path), [*header.flags[position], *missing])
        rows.isetitem(at, values * header.scales[position])
    units = dict(zip(header.names, header.units, strict=True))
    return Columns(str(path), rows, units, header.names[0], header.date, header.interval_s)


def _parse_rows(lines: list[str], header: Header, chosen: list[int], label: str) -> pd.DataFrame:
    numbers = [n for n in range(header.length, len(lines)) if lines[n].strip("\0, \t")]
    rows, width = [lines[n] for n in numbers], len(header.names)
    delimiter = "," if rows and "," in rows[0] else None
    for number, row in zip(numbers, rows, strict=True):
        found = row.count(",") + 1 if delimiter else len(row.split())
        if found != width and len(_fields(row)) != width:
            raise InputError(
                f"{label}, line {number + 1}: expected {width} values, got {found}; "
                "is the file cut short?"
            )
    values: np.ndarray | list[list[str]] = []
    if rows:
        try:
            values = np.loadtxt(rows, delimiter=delimiter, usecols=chosen, ndmin=2, comments=None)
        except ValueError:  # left as text, for to_numbers to accept or to point at
            split = (row.split(delimiter) for row in rows)
            values = [[fields[position] for position in chosen] for fields in split]
    index = pd.Index(numbers, name="line", dtype=int) + 1
    return pd.DataFrame(values, index, [header.names[position] for position in chosen])
