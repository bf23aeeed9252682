"""A file's columns: finding them by name, and turning their text into numbers."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dropvae.errors import InputError

MISSING_TEXT = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-", "--"}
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


def to_numbers(
    column: pd.Series, label: str, missing: Iterable[float | str] = (), decimal: str = "."
) -> np.ndarray:
    """A column as float64, NaN where it is empty, flagged or infinite. Other text is an error."""
    missing = list(missing)
    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(np.float64, copy=True, na_value=np.nan)
    else:
        text = column.astype("string").fillna("").str.strip().str.replace("−", "-")
        absent = text.str.lower().isin(MISSING_TEXT | {str(m).lower() for m in missing})
        digits = text.str.replace(".", "").str.replace(",", ".") if decimal == "," else text
        values = pd.to_numeric(digits.mask(absent), errors="coerce").to_numpy(
            np.float64, copy=True, na_value=np.nan
        )
        bad = np.isnan(values) & ~absent.to_numpy(bool)
        if decimal == ",":  # a point may only group thousands
            bad |= text.str.contains(r"\.(?:\d{0,2}(?:\D|$)|\d{4})").to_numpy(bool)
        if bad.any():
            at = int(bad.argmax())
            raise InputError(
                f"{label}, {column.index.name or 'row'} {column.index[at]}: {text.iloc[at]!r} in "
                f"column {column.name!r} is not a number with the decimal mark {decimal!r}; "
                "correct it, set read.decimal, or list it in read.missing if it marks a missing value"
            )
    flags = np.array([flag for flag in missing if not isinstance(flag, str)], np.float64)
    # A float32 column holds its flags rounded.
    flags = np.concatenate([flags, flags.astype(np.float32)])
    values[np.isin(values, flags) | np.isinf(values)] = np.nan
    return values
