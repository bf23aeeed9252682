"""One instrument's samples in time, and joining several instruments on one clock."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from dropvae.aircraft.icartt import FileName
from dropvae.errors import InputError

# A stamp's place in its window. Just short of the middle, so that equal stamps still pair up
# when one file calls them starts and another calls them middles.
MIDDLE = 0.495


@dataclass(frozen=True)
class Series:
    """Samples of some variables. Times are whole microseconds, NaN in a table without time."""

    label: str
    values: pd.DataFrame  # a column for each variable
    times: pd.DataFrame  # each sample's `stamp`, and the `start` and `stop` of its window
    dated: bool  # whether times count from 1970
    rank: int = 0  # 0 if every column is the config's first choice
    name: FileName | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: np.ndarray) -> Self:
        values, times = (f.iloc[rows].reset_index(drop=True) for f in (self.values, self.times))
        return replace(self, values=values, times=times)

    @property
    def stamp(self) -> np.ndarray:
        return self.times["stamp"].to_numpy()

    @property
    def timed(self) -> bool:
        return not np.isnan(self.stamp).any()

    @property
    def span(self) -> tuple[float, float]:
        return self.stamp.min(), self.stamp.max()

    @property
    def interval(self) -> float:
        return float((self.times["stop"] - self.times["start"]).median())


def windows(
    stamp: np.ndarray, stop: np.ndarray | None, time_name: str, declared_s: float | None
) -> pd.DataFrame:
    """The period that each sample stands for. A stamp is its start, unless named otherwise."""
    name = time_name.casefold()
    if stop is not None and "mid" not in name and (stop > stamp).mean() > 0.5:
        return pd.DataFrame({"stamp": stamp, "start": stamp, "stop": np.fmax(stop, stamp)})
    steps = np.diff(np.unique(stamp))
    width = np.round(np.median(steps) if len(steps) else 1e6)
    if declared_s:  # an instrument with many gaps is still as fast as its header says
        width = min(width, np.round(declared_s * 1e6))
    ends = "stop" in name or "end" in name
    start = stamp - (np.floor(width * MIDDLE) if "mid" in name else width if ends else 0)
    return pd.DataFrame({"stamp": stamp, "start": start, "stop": start + width})


def stack(parts: Sequence[Series]) -> Series:
    """The files of one instrument on one flight as one series, in time order and without repeats.

    Where archive files overlap, as a whole day does its legs, the latest revision stands alone.
    """
    if all(part.name for part in parts):
        parts = sorted(parts, key=_precedence)
        spans = [part.span for part in parts]
        for at, part in enumerate(parts):
            covered = np.zeros(len(part), bool)
            for first, last in spans[:at]:
                covered |= (part.stamp >= first) & (part.stamp <= last)
            parts[at] = part[~covered]
    values, times = (
        pd.concat([getattr(part, key) for part in parts], ignore_index=True)
        for key in ("values", "times")
    )
    series = replace(parts[0], values=values, times=times)
    if series.timed and not (np.diff(series.stamp) > 0).all():
        series = series[~values.assign(time=series.stamp).duplicated().to_numpy()]
        return _average_repeats(series) if series.name else series
    return series


def _precedence(series: Series) -> tuple[int, int, bool, float, str]:
    assert series.name
    return series.rank, -series.name.revision, not series.name.leg, series.interval, series.label


def _average_repeats(series: Series) -> Series:
    values = series.values.groupby(series.stamp).mean().reset_index(drop=True)
    times = series.times.groupby(series.stamp).first().reset_index(drop=True)
    return replace(series, values=values, times=times)


def _in_order(series: Series) -> Series:
    if not series.timed:
        raise InputError(f"{series.label}: has no time column to join it on; set read.time")
    if (steps := np.diff(series.stamp)).min(initial=1) > 0:
        return series
    ordered = _average_repeats(series)
    if (steps < 0).any() and len(ordered) < 0.9 * len(series):
        raise InputError(
            f"{series.label}: the time starts again, so it seems to hold several flights; "
            "name the column that tells them apart in read.flight"
        )
    return ordered


def join(instruments: Sequence[Series], fitted: Sequence[str], interval_s: float | None) -> Series:
    """One flight's variables on one clock.

    The clock is that of the slowest instrument with a fitted variable, so no measurement is
    counted twice. Faster ones are averaged over its windows; slower ones, such as a list of
    legs, are looked up.
    """
    if len(instruments) == 1 and not interval_s:
        return instruments[0]
    instruments = [_in_order(series) for series in instruments]
    if len({series.dated for series in instruments}) > 1:
        labels = " and ".join(series.label for series in instruments)
        raise InputError(f"{labels}: cannot be joined, as only some of their times have a date")
    source = {
        name: min(
            (series for series in instruments if name in series.values),
            key=lambda s: (not s.values[name].count(), s.rank, -s.values[name].count()),
        )
        for name in dict.fromkeys(name for series in instruments for name in series.values)
    }
    leading = [series for name, series in source.items() if name in fitted] or instruments
    clock = max(leading, key=lambda series: series.interval)
    times = clock.times
    if interval_s:
        width = np.round(interval_s * 1e6)
        start = np.unique(clock.stamp // width) * width
        times = pd.DataFrame({"stamp": start, "start": start, "stop": start + width})
    values = pd.DataFrame({name: _resample(s, name, times) for name, s in source.items()})
    return replace(clock, values=values, times=times)


def _resample(series: Series, name: str, clock: pd.DataFrame) -> np.ndarray:
    values = series.values[name].to_numpy()
    if series.times is clock:
        return values
    start, stop = series.times["start"].to_numpy(), series.times["stop"].to_numpy()
    stamp, opens, closes = (clock[key].to_numpy() for key in ("stamp", "start", "stop"))
    if series.interval > 1.5 * np.median(closes - opens):
        at = np.searchsorted(start, stamp, "right") - 1
        return np.where((at >= 0) & (stamp <= stop[at]), values[at], np.nan)
    middle = start + np.floor((stop - start) * MIDDLE)
    at = np.searchsorted(opens, middle, "right") - 1
    inside = (at >= 0) & (middle < closes[at]) & ~np.isnan(values)
    count = np.bincount(at[inside], minlength=len(clock))
    total = np.bincount(at[inside], values[inside], minlength=len(clock))
    return np.divide(total, count, out=np.full(len(clock), np.nan), where=count > 0)
