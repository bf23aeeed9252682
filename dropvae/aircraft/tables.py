"""Reading one table: ICARTT, CSV, NetCDF, Parquet or a DataFrame."""

import csv
import glob
import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd

from dropvae.aircraft.columns import (
    MISSING_TEXT,
    USUAL_FLAGS,
    WITH_UNITS,
    Columns,
    choose,
    find_column,
    to_numbers,
)
from dropvae.aircraft.config import Reading
from dropvae.aircraft.icartt import begins_as_icartt, read_icartt
from dropvae.aircraft.units import stated
from dropvae.errors import InputError

ICARTT, NETCDF, PARQUET = (".ict", ".icartt"), (".nc", ".nc4", ".cdf"), (".parquet", ".pq")
SUFFIXES = (*ICARTT, *NETCDF, *PARQUET, ".csv", ".tsv")
TIME_NAMES = (
    *("time", "datetime", "date_time", "timestamp", "time_utc", "utc", "time_s"),
    *("time_start", "start_utc", "start_time", "time_mid", "mid_utc"),
)
STOP_NAMES = ("time_stop", "time_end", "stop_utc", "end_utc", "stop_time", "end_time")
TITLE_LINES = 200  # how far down a CSV its column names may stand


def find_files(sources: Iterable[Path]) -> list[Path]:
    """The files that paths, folders and globs name, each once."""
    found: dict[Path, Path] = {}
    for source in sources:
        if source.is_dir():
            paths = [p for p in source.iterdir() if p.suffix.lower() in SUFFIXES]
            paths = [p for p in paths if not p.name.startswith(".")]
        elif source.exists():
            paths = [source]
        else:
            # Brackets in a folder that exists are part of its name.
            root = next(parent for parent in source.parents if parent.is_dir())
            pattern = str(source.relative_to(root))
            paths = [root / p for p in glob.glob(pattern, root_dir=root, recursive=True)]  # noqa: PTH207
        if not (paths := sorted(path for path in paths if path.is_file())):
            raise InputError(f"{source}: no file matches")
        for path in paths:
            found.setdefault(path.resolve(), path)
    return list(found.values())


def read_columns(
    source: Path | pd.DataFrame, patterns: Sequence[str], read: Reading, label: str | None = None
) -> Columns:
    """The columns that match the patterns as numbers, beside those of time and flight."""
    label = label or str(source)
    times = TIME_NAMES if read.time is None else read.time
    keys = [*times, *STOP_NAMES, "date", read.flight or "flight"]
    decimal: str | None = read.decimal
    try:
        if isinstance(source, pd.DataFrame):
            frame = source
        elif (suffix := source.suffix.lower()) in ICARTT or begins_as_icartt(source):
            return read_icartt(source, [*patterns, *STOP_NAMES], read.missing or ())
        elif suffix in NETCDF:
            frame = _read_netcdf(source, patterns, keys, label)
        elif suffix in PARQUET:
            frame = pd.read_parquet(source)
        else:
            frame, decimal = _read_csv(source, patterns, keys, read)
    except InputError:
        raise
    except UnicodeError:
        raise InputError(
            f"{label}: not {read.encoding} text; save it as CSV in UTF-8, or set read.encoding"
        ) from None
    except (OSError, ValueError, LookupError, csv.Error) as error:
        raise InputError(f"{label}: cannot be read: {error}") from None

    units = dict(frame.attrs.get("units", {}))
    if isinstance(frame.index, pd.DatetimeIndex) and frame.index.name is None:
        frame = frame.rename_axis("time")
    if levels := [n for n in frame.index.names if n not in (None, "line", *frame.columns)]:
        frame = frame.reset_index(levels)
    names = [str(name).strip() for name in frame.columns]
    frame = frame.set_axis(names, axis=1).iloc[:, choose(names, [*patterns, *keys])].copy()
    in_name = {name: parts[2] for name in names if (parts := WITH_UNITS.fullmatch(name))}
    units = {name: stated(units.get(name, in_name.get(name))) for name in names}
    names = list(frame.columns)
    time = find_column(names, times, label)
    if read.time and not time:
        raise InputError(f"{label}: has no time column {list(read.time)}, which read.time names")
    for at in choose(names, patterns):
        missing = USUAL_FLAGS if read.missing is None else read.missing
        frame.isetitem(at, to_numbers(frame.iloc[:, at], label, missing, decimal))
    if decimal == ",":
        for at in set(choose(names, [*times, *STOP_NAMES])) - set(choose(names, patterns)):
            frame.isetitem(at, frame.iloc[:, at].replace(r",(?=\d+$)", ".", regex=True))
    return Columns(label, frame, units, time)


def _read_netcdf(path: Path, patterns: Sequence[str], keys: list[str], label: str) -> pd.DataFrame:
    import xarray as xr

    with xr.open_dataset(path, engine="netcdf4", decode_times=False, decode_timedelta=False) as raw:
        # xarray refuses "seconds since midnight", which many aircraft files say.
        for variable in raw.variables.values():
            if vague := re.match(r"(\w+) since \D", str(variable.attrs.get("units"))):
                variable.attrs["units"] = vague[1]
        dataset = xr.decode_cf(raw, decode_timedelta=False)
        names = [str(name) for name in dataset.variables]
        wanted = [dataset[names[at]] for at in choose(names, patterns)]
        if len({array.dims for array in wanted}) > 1 or any(a.ndim != 1 for a in wanted):
            shapes = {array.name: array.dims for array in wanted}
            raise InputError(f"{label}: expected variables along one dimension, got {shapes}")
        along = wanted[0].dims if wanted else None
        arrays = {names[at]: dataset[names[at]] for at in choose(names, [*patterns, *keys])}
        frame = pd.DataFrame({name: a.to_numpy() for name, a in arrays.items() if a.dims == along})
        if along and "time" not in frame and dataset[along[0]].dtype.kind == "M":
            frame["time"] = dataset[along[0]].to_numpy()
        frame.attrs["units"] = {name: array.attrs.get("units") for name, array in arrays.items()}
        return frame


def _find_header(head: list[str], wanted: list[str]) -> tuple[int, str, list[str]]:
    """The line number, delimiter and names of the reading that yields the most wanted columns."""
    if head and "\0" in head[0]:  # UTF-16 without its mark, or no text at all
        raise UnicodeError
    words = {max(re.split(r'[*\s"]', name.casefold()), key=len) for name in wanted}
    lines = {n: line for n, line in enumerate(head, 1) if any(w in line.casefold() for w in words)}
    most, best = 0, (0, ",", list[str]())
    for delimiter in ",;\t| ":
        if delimiter == " " and most > 1:  # split at spaces, a title could outdo the header
            break
        for number, line in lines.items():
            fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            names = [field.strip().lstrip("#").strip() for field in fields]
            if (found := len(choose(names, wanted))) > most:
                most, best = found, (number, delimiter, names)
    return best


def _read_csv(
    path: Path, patterns: Sequence[str], keys: list[str], read: Reading
) -> tuple[pd.DataFrame, str | None]:
    """The wanted columns as text, and their decimal mark."""
    with path.open(encoding=read.encoding) as file:
        head = list(islice(file, TITLE_LINES))
        skipped, delimiter, names = _find_header(head, [*patterns, *keys])
        if not choose(names, patterns):
            return pd.DataFrame(), None
        chosen = choose(names, [*patterns, *keys])
        header, cells, lines = [names[at] for at in chosen], list[str](), []
        reader = csv.reader(chain(head[skipped:], file), delimiter=delimiter, skipinitialspace=True)
        for fields in reader:
            if not any(map(str.strip, fields)):
                continue
            if fields[0].startswith("#") and fields[0].lower() not in MISSING_TEXT:
                continue
            if len(fields) != len(names) and (
                "".join(fields[len(names) :]).strip() or any(names[len(fields) :])
            ):
                raise InputError(
                    f"{path}, line {skipped + reader.line_num}: expected {len(names)} values "
                    f"separated by {delimiter!r}, got {len(fields)}"
                )
            if (row := [fields[at] for at in chosen]) != header:  # files joined with cat repeat it
                cells += row
                lines.append(skipped + reader.line_num)
    body = np.array(cells, object).reshape(-1, len(header))
    frame = pd.DataFrame(body, pd.Index(lines, name="line"), header, dtype="string")
    return frame, read.decimal or _decimal_mark(frame.iloc[:, choose(header, patterns)])


def _decimal_mark(numeric: pd.DataFrame) -> str | None:
    """The mark that some value shows cannot be grouping thousands."""
    for mark in ",.":
        proof = rf"\s*[-+−]?(?:0[{mark}]\d+|[\d.,\s]*[{mark}](?:\d\d?|\d{{4,}}))(?:[eE].*)?\s*"
        if any(column.str.fullmatch(proof).any() for _, column in numeric.items()):
            return mark
    return None
