"""A file's columns: finding them by name, and turning their text into numbers."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dropvae.errors import InputError

MISSING_TEXT = {
    *("", "nan", "na", "n/a", "null", "none", "-", "--"),
    *("#n/a", "#div/0!", "#value!", "#num!", "#ref!"),
}
# A table without a header of flags is often an export of one that had them.
USUAL_FLAGS = (-999.0, -999.9, -9999.9, *(-float(d * n) for d in "987" for n in range(4, 9)))
USUAL_FLAGS += (9.969209968386869e36,)  # what NetCDF fills with, unless told otherwise
WITH_UNITS = re.compile(r"(.+?)\s*[(\[]([^()\[\]]*)[)\]]")  # "altitude (km)"


@dataclass(frozen=True)
class Columns:
    """Some columns of one file, with flags as NaN."""

    label: str
    frame: pd.DataFrame  # indexed by line or row number
    units: Mapping[str, str | None]
    time: str | None  # the name of the time column
    date: pd.Timestamp | None = None  # where the header says from which day seconds count
    interval_s: float | None = None


def _plain(name: str) -> str:
    return " ".join(name.split()).casefold()


def matching(names: Iterable[str], pattern: str) -> list[str]:
    """The names that a pattern means: itself, or else ignoring case and units. * is any text."""
    names = list(names)
    if pattern in names:
        return [name for name in names if name == pattern]
    form = re.compile(".*".join(map(re.escape, re.split(r"\*+", _plain(pattern)))))
    return [
        name
        for name in names
        if form.fullmatch(_plain(name))
        or ((parts := WITH_UNITS.fullmatch(_plain(name))) and form.fullmatch(parts[1]))
    ]


def find_column(names: Iterable[str], patterns: Sequence[str], label: str) -> str | None:
    """The column for the first pattern that matches one."""
    names = list(names)
    for pattern in patterns:
        if len(found := matching(names, pattern)) > 1:
            raise InputError(f"{label}: {pattern!r} could be any of the columns {found}")
        if found:
            return found[0]
    return None


def choose(names: Sequence[str], patterns: Iterable[str]) -> list[int]:
    """The positions of all columns that any pattern matches."""
    chosen = {name for pattern in patterns for name in matching(names, pattern)}
    return [position for position, name in enumerate(names) if name in chosen]


def locate(column: pd.Series, marked: np.ndarray, label: str) -> str:
    """The first marked value and where it stands, for a message."""
    at = int(marked.argmax())
    place = f"{column.index.name or 'row'} {column.index[at]}"
    return f"{label}, {place}: {str(column.iloc[at]).strip()[:60]!r} in column {column.name!r}"


def to_numbers(
    column: pd.Series, label: str, missing: Iterable[float | str] = (), decimal: str | None = None
) -> np.ndarray:
    """A column as float64, NaN where it is empty, flagged or infinite. Other text is an error.

    Only where the decimal mark is known may the other mark group thousands.
    """
    missing = list(missing)
    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(np.float64, copy=True, na_value=np.nan)
    else:
        text = column.astype("string").fillna("").str.strip().str.replace("−", "-")
        absent = text.str.lower().isin(MISSING_TEXT | {str(m).lower() for m in missing})
        group = "[ \u00a0\u202f" + {",": ".", ".": ",", None: ""}[decimal] + "]"
        grouped = text.str.fullmatch(
            rf"[-+]?[1-9]\d{{0,2}}(?:{group}\d{{3}})+(?:[{decimal or '.'}]\d*)?"
        )
        text = text.mask(grouped, text[grouped].str.replace(group, "", regex=True))
        if decimal == ",":  # a point that is left is an error
            text = text.str.replace(".", "?").str.replace(",", ".")
        numbers = pd.to_numeric(text.mask(absent), errors="coerce")
        values = numbers.to_numpy(np.float64, copy=True, na_value=np.nan)
        if (bad := np.isnan(values) & ~absent.to_numpy(bool)).any():
            raise InputError(
                f"{locate(column, bad, label)} is not a number with the decimal mark "
                f"{decimal or '.'!r}; correct it, set read.decimal, or list it in read.missing"
            )
    flags = np.array([flag for flag in missing if not isinstance(flag, str)], np.float64)
    # A float32 column holds its flags rounded.
    flags = np.concatenate([flags, flags.astype(np.float32)])
    values[np.isin(values, flags) | np.isinf(values)] = np.nan
    return values
