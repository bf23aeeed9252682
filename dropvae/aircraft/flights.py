"""From a campaign's files to one table with a row for each moment of each flight."""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from dropvae.aircraft.columns import Columns, find_column, matching
from dropvae.aircraft.config import Preparation
from dropvae.aircraft.icartt import FileName
from dropvae.aircraft.series import Series, join, stack, windows
from dropvae.aircraft.tables import STOP_NAMES, find_files, read_columns
from dropvae.aircraft.times import to_times_us
from dropvae.aircraft.units import convert
from dropvae.errors import InputError
from dropvae.progress import log, progress

GROUND = "takeoff_landing"
DAY_US = 86_400e6
LEG_MARGIN_US = 1800e6  # one instrument may run this long before or after a leg's files
FLIGHT_GAP_US = 3 * 3600e6  # a longer pause in an unlabelled table separates two flights


@dataclass(frozen=True)
class Flights:
    rows: pd.DataFrame  # flight, time, time_s and the variables, NaN where there is no value
    units: dict[str, str | None]
    read: dict[str, int]  # rows of each flight before repeats were dropped
    files: dict[str, str]  # what became of each file


def read_flights(sources: Sequence[Path | pd.DataFrame], settings: Preparation) -> Flights:
    """Read the latest revisions, join instruments on time, and stack the flights."""
    paths = find_files(source for source in sources if isinstance(source, Path))
    reader = _Reader(settings)
    days: dict[tuple[str, str], list[Path]] = defaultdict(list)
    loose: list[tuple[Path | pd.DataFrame, str]] = []
    reader.files |= {str(path): "superseded" for path in paths}
    for path in latest_revisions(paths):
        if name := FileName.parse(path):
            days[name.platform, name.date].append(path)
        else:
            loose.append((path, str(path)))
    frames = [source for source in sources if isinstance(source, pd.DataFrame)]
    loose += [(frame, f"table {number}") for number, frame in enumerate(frames, 1)]

    joined: dict[str, pd.DataFrame] = {}
    counts: dict[str, int] = {}

    def add(flight: str, parts: list[Series]) -> None:
        instruments = defaultdict(list)
        for part in parts:
            instruments[frozenset(part.values)].append(part)
        stacked = [stack(files) for files in instruments.values()]
        series = join(stacked, settings.fitted, settings.read.interval_s)
        while flight in joined:
            flight += "+"
        joined[flight] = _with_times(series).assign(flight=flight)
        alone = len(stacked) == 1 and not settings.read.interval_s
        counts[flight] = sum(map(len, parts)) if alone else len(series)

    with progress("reading", sum(map(len, days.values())) + len(loose), "files") as advance:
        # A day at a time, so that 20 Hz data is never all in memory.
        for (platform, date), files in sorted(days.items(), key=lambda day: day[0][::-1]):
            parts = [part for path in files for _, part in reader.read(path, str(path))]
            for flight, of_leg in _by_leg(f"{platform} {date}", parts):
                add(flight, of_leg)
            advance(len(files))
        tables = []
        for source, label in loose:
            tables += reader.read(source, label)
            advance(1)
        for flight, parts in _by_overlap(tables, settings.fitted, reader.files):
            add(flight, parts)

    reader.check_columns_were_found()
    for fate, count in Counter(reader.files.values()).items():
        if fate != "read":
            first = next(file for file in reader.files if reader.files[file] == fate)
            log.info(f"{first}{f' and {count - 1} more' * (count > 1)}: {fate}")
    rows = pd.concat(joined.values(), ignore_index=True)
    ground = [GROUND] if settings.takeoff_landing.column else []
    rows = rows.reindex(columns=["flight", "time", "time_s", *settings.variables, *ground])
    # The same measurements may have come under two file names.
    copies = rows.duplicated(["time", "time_s", *settings.variables]) & rows["time_s"].notna()
    # Without a date, or without a value, a row may equal another by chance.
    certain = rows["time"].notna() & rows[list(settings.variables)].notna().any(axis=1)
    copies &= certain | copies.groupby(rows["flight"]).transform("all")
    return Flights(rows[~copies].reset_index(drop=True), reader.units, counts, reader.files)


def latest_revisions(paths: list[Path]) -> list[Path]:
    latest: dict[str, tuple[int, Path]] = {}
    for path in paths:
        name = FileName.parse(path)
        series, revision = (name.series, name.revision) if name else (str(path), 0)
        if series not in latest or revision > latest[series][0]:
            latest[series] = (revision, path)
    return [path for _, path in latest.values()]


def _with_times(series: Series) -> pd.DataFrame:
    stamp = series.stamp
    time = pd.to_datetime(stamp if series.dated else stamp * np.nan, unit="us").as_unit("us")
    midnight = stamp.min() // DAY_US * DAY_US if series.dated else 0
    rows = series.values.assign(time=time, time_s=(stamp - midnight) / 1e6)
    return rows.sort_values("time_s", kind="stable")


class _Reader:
    """Reads files as series of the configured variables, in one set of units."""

    def __init__(self, settings: Preparation) -> None:
        self.settings = settings
        self.patterns = {name: variable.column for name, variable in settings.variables.items()}
        if settings.takeoff_landing.column:
            self.patterns[GROUND] = settings.takeoff_landing.column
        self.units = {name: variable.units for name, variable in settings.variables.items()}
        self.units_from = {name: "the config" for name, units in self.units.items() if units}
        self.files: dict[str, str] = {}
        self.found: set[str] = set()
        self.columns: set[str] = set()

    def read(self, source: Path | pd.DataFrame, label: str) -> list[tuple[str | None, Series]]:
        """A file's samples, by flight where a column tells flights apart."""
        read = self.settings.read
        columns = read_columns(source, sum(self.patterns.values(), ()), read, label)
        self.columns.update(columns.units)
        values, rank = {}, 0
        for name, patterns in self.patterns.items():
            if column := find_column(columns.frame.columns, patterns, label):
                values[name] = self._values(name, column, columns)
                rank += next(at for at, p in enumerate(patterns) if matching([column], p))
        if not values or columns.frame.empty:
            self.files[label] = "holds no rows" if values else "holds none of the variables"
            return []
        self.files[label] = "read"
        self.found.update(values)

        file_name = FileName.parse(source) if isinstance(source, Path) else None
        if isinstance(source, Path) and columns.date is None and not read.time_format:
            day = re.search(r"(?<!\d)(?:19|20)\d\d-?\d\d-?\d\d(?!\d)", source.stem)
            date = pd.to_datetime(day[0], errors="coerce") if day else pd.NaT
            columns = replace(columns, date=None if pd.isna(date) else date)
        times, dated = self._times(columns)
        series = Series(label, pd.DataFrame(values), times, dated, rank, file_name)
        placed = ~np.isnan(series.stamp) | (columns.time is None)
        if not placed.any():
            raise InputError(f"{label}: the time column {columns.time!r} is empty")
        if not placed.all():
            self.files[label] = f"read, but for {(~placed).sum():,} rows without a time"

        column = find_column(columns.frame.columns, [read.flight or "flight"], label)
        if file_name or not column:
            if read.flight and not file_name:
                raise InputError(f"{label}: has no column {read.flight!r}, which read.flight names")
            return [(None, series[placed])]
        flights = columns.frame[column].astype("string").str.strip().replace("", None)
        flights = flights.str.replace(r"\.0+$", "", regex=True).fillna("unnamed")[placed]
        series = series[placed]
        groups = flights.groupby(flights.to_numpy(), sort=False).indices
        return [(str(flight), series[rows]) for flight, rows in groups.items()]

    def _times(self, columns: Columns) -> tuple[pd.DataFrame, bool]:
        if columns.time is None:
            empty = np.full((len(columns.frame), 3), np.nan)
            return pd.DataFrame(empty, columns=["stamp", "start", "stop"]), False
        stamp, dated = to_times_us(columns, columns.time, self.settings.read.time_format)
        stop = None
        if name := find_column(columns.frame.columns, STOP_NAMES, columns.label):
            stop = to_times_us(columns, name, self.settings.read.time_format)[0]
        return windows(stamp, stop, columns.time, columns.interval_s), dated

    def _values(self, name: str, column: str, columns: Columns) -> np.ndarray:
        values = columns.frame[column].to_numpy(np.float64)
        if name == GROUND:
            rule = self.settings.takeoff_landing
            marked = np.isin(values % rule.modulo if rule.modulo else values, rule.values)
            return np.where(np.isnan(values), np.nan, marked)
        if np.isnan(values).all():
            return values
        units = columns.units.get(column)
        if name not in self.units_from:
            self.units[name], self.units_from[name] = units, columns.label
        target = self.units[name]
        if units == target or (units is None and self.settings.variables[name].units):
            return values
        try:
            if units and target:
                return convert(values, units, target)
            advice = f"set variables.{name}.units to those of the file that states none"
        except ValueError:
            advice = "these cannot be converted"
        raise InputError(
            f"{name}: column {column!r} is in {units or 'unstated units'!r} in {columns.label} "
            f"but in {target or 'unstated units'!r} in {self.units_from[name]}; {advice}"
        )

    def check_columns_were_found(self) -> None:
        if absent := [name for name in self.patterns if name not in self.found]:
            wanted = "; ".join(f"{n}: {' or '.join(map(repr, self.patterns[n]))}" for n in absent)
            files = [file for file, fate in self.files.items() if fate != "superseded"]
            where = files[0] if len(files) == 1 else f"{files[0]} and {len(files) - 1} more"
            close = difflib.get_close_matches(self.patterns[absent[0]][0], sorted(self.columns))
            hint = f" (there are {', '.join(map(repr, close))})" if close else ""
            raise InputError(f"{where}: no file has rows with the column for {wanted}{hint}")
        for name, patterns in self.patterns.items():
            unused = [pattern for pattern in patterns if not matching(self.columns, pattern)]
            for pattern in unused if name in self.settings.variables else ():
                log.warning(f"{name}: no file has the column {pattern!r}; is it misspelt?")


def _by_leg(day: str, parts: list[Series]) -> Iterator[tuple[str, list[Series]]]:
    """A day's series by flight. Files for the whole day are cut where others have legs."""
    legs = defaultdict(list)
    for part in parts:
        if not part.timed:
            raise InputError(f"{part.label}: has no time column; name it in read.time")
        if part.name and part.name.leg:
            legs[part.name.leg].append(part)
    spans = np.array(
        [(min(p.span[0] for p in ps), max(p.span[1] for p in ps)) for ps in legs.values()]
    ).reshape(-1, 2)
    numbers = np.array([*legs, 0])
    for part in parts:
        if part.name and not part.name.leg:
            start, stop = (part.times[key].to_numpy()[:, None] for key in ("start", "stop"))
            away = np.maximum(spans[:, 0] - stop, start - spans[:, 1])
            away = np.column_stack([away, np.full(len(part), LEG_MARGIN_US)])
            nearest = numbers[away.argmin(axis=1)]
            for leg in np.unique(nearest):
                legs[int(leg)].append(part[nearest == leg])
    for leg in sorted(legs):
        yield (f"{day} L{leg}" if leg else day), legs[leg]


def _by_overlap(
    tables: list[tuple[str | None, Series]], fitted: list[str], files: dict[str, str]
) -> Iterator[tuple[str, list[Series]]]:
    """Series by flight, where file names do not say which belong together.

    Tables with different variables at the same times are instruments of one flight. Tables with
    the same variables are different flights.
    """
    labelled, pieces, seen = defaultdict(list), [], set()
    for flight, series in tables:
        content = pd.util.hash_pandas_object(series.values, index=False).to_numpy().tobytes()
        if not series.timed and (flight, content) in seen:
            files[series.label] = "repeats another file"
        elif flight is not None:
            labelled[flight].append(series)
        else:
            pieces += _cut_at_pauses(series)
        seen.add((flight, content))
    yield from labelled.items()

    groups: list[list[tuple[str, Series]]] = []
    end = -np.inf
    for name, series in sorted((p for p in pieces if p[1].timed), key=lambda p: p[1].span):
        if series.span[0] > end:
            groups.append([])
        groups[-1].append((name, series))
        end = max(end, series.span[1])
    for group in groups + [[piece] for piece in pieces if not piece[1].timed]:
        kinds = [frozenset(series.values) for _, series in group]
        whole = len(set(kinds)) == 1 or any(kind.issuperset(fitted) for kind in kinds)
        if whole and frozenset.intersection(*kinds):
            yield from ((name, [series]) for name, series in group)
        elif len(set(kinds)) == len(kinds) or all(series.dated for _, series in group):
            yield min(name for name, _ in group), [series for _, series in group]
        else:
            raise InputError(
                f"{', '.join(series.label for _, series in group)}: cannot tell which of these "
                "belong to one flight; put the date in their names, or add a column 'flight'"
            )


def _cut_at_pauses(series: Series) -> list[tuple[str, Series]]:
    name = Path(series.label).stem
    if not series.dated:
        return [(name, series)]
    series = series[np.argsort(series.stamp, kind="stable")]
    pauses = np.flatnonzero(np.diff(series.stamp) > max(FLIGHT_GAP_US, 100 * series.interval))
    if not len(pauses):
        return [(name, series)]
    parts = [series[rows] for rows in np.split(np.arange(len(series)), pauses + 1)]
    return [(f"{name} {pd.Timestamp(p.stamp[0], unit='us'):%Y%m%d %H:%M}", p) for p in parts]
