"""A table's time column: seconds of the day, Unix time, or dates and clock times as text."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from dropvae.aircraft.columns import USUAL_FLAGS, Columns, find_column, locate, to_numbers
from dropvae.aircraft.units import convert
from dropvae.errors import InputError

SPREADSHEET = "spreadsheet"  # the format of days since 30 December 1899
SPREADSHEET_1970 = 25_569


def to_times_us(columns: Columns, name: str, form: str | None) -> tuple[np.ndarray, bool]:
    """A column in whole microseconds, and whether they count from 1970 and not from midnight."""
    column, label = columns.frame[name], columns.label
    if form == SPREADSHEET:
        return np.round((to_numbers(column, label) - SPREADSHEET_1970) * 86_400, 3) * 1e6, True
    if column.dtype.kind == "M" or (form and columns.date is None):
        return _parse_dates(column, label, form), True
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    elif not pd.api.types.is_numeric_dtype(column):
        column = column.astype("string").str.strip().replace("", None)
        first = str(column.dropna().iloc[0]) if column.notna().any() else "0"
        if re.fullmatch(r"\d+:\d\d(:\d\d(\.\d+)?)?", first):
            column = column.str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True)
            elapsed = pd.to_timedelta(column, errors="coerce").dt.total_seconds()
            column = elapsed.astype(object).where(elapsed.notna(), column)
        elif not re.fullmatch(r"[-+]?\d*\.?\d*([eE][-+]?\d+)?", first):
            return _parse_dates(column, label, form), True

    seconds = _seconds(to_numbers(column, label, USUAL_FLAGS), columns, name)
    times = np.round(seconds * 1e6)
    if (seconds > 1e8).any():  # Unix time
        return times, True
    if date := find_column(columns.frame.columns, ["date"], label):
        return times + _parse_dates(columns.frame[date], label, None), True
    # Some loggers start again from 0 at midnight.
    known = ~np.isnan(times)
    if (seconds[known] <= 86_400).all():
        times[known] = np.round(np.unwrap(times[known], discont=85_000e6, period=86_400e6))
    dated = columns.date is not None
    return times + (columns.date.timestamp() * 1e6 if columns.date is not None else 0), dated


def _seconds(values: np.ndarray, columns: Columns, name: str) -> np.ndarray:
    where, units = f"{columns.label}: the time {name!r}", columns.units.get(name)
    if units and not re.match(r"s\b|sec", units, re.IGNORECASE):
        try:
            values = convert(values, units.split()[0], "s")
        except ValueError:
            # Headers also say "UTC", or "number_of_seconds_from_0000_UTC".
            if not re.search(r"sec|ut|gmt|elapsed|^z", units, re.IGNORECASE):
                raise InputError(f"{where} is in {units!r}, which is no unit of time") from None
    distinct = np.unique(values[~np.isnan(values)])
    if (np.abs(distinct) > 1e10).any():
        raise InputError(f"{where} is too large for seconds; set read.time_format")
    crowded = len(distinct) > 1 and np.median(np.diff(distinct)) < 9e-4
    if crowded and not units and 20_000 < distinct[0] < 80_000:
        raise InputError(
            f"{where} starts at {distinct[0]}, which looks like days and not seconds; "
            f"if so, set read.time_format = {SPREADSHEET!r}"
        )
    return values


def _parse_dates(column: pd.Series, label: str, form: str | None) -> np.ndarray:
    """Without a format, day and month must be told apart by the dates themselves."""
    if column.dtype.kind != "M":
        column = column.astype("string").str.strip().replace("", None)

    def parse(form: str) -> pd.Series:
        try:
            return pd.to_datetime(column, format=form, utc=True, errors="coerce")
        except ValueError as error:
            raise InputError(f"read.time_format: {error}") from None

    readings = [parse(form or "ISO8601")]
    if not form and column.notna().any() and readings[0].isna().all():
        with warnings.catch_warnings(action="ignore"):  # that the other order fits better
            first = column.dropna().iloc[0]
            forms = {guess_datetime_format(first, dayfirst=order) for order in (True, False)}
        readings = [parse(guess) for guess in sorted(filter(None, forms))] or readings
    dates, *others = sorted(readings, key=lambda reading: -reading.count())
    doubtful = dates.isna()
    if others and others[0].count() == dates.count():
        doubtful |= dates != others[0]
    if (doubtful := doubtful & column.notna()).any():
        raise InputError(
            f"{locate(column, doubtful.to_numpy(), label)} is not clearly a time; "
            "correct it, or set read.time_format, such as '%d/%m/%Y %H:%M:%S'"
        )
    return np.round(((dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(1, "us")).to_numpy())
