"""Snapshots that are files, as far as names, sizes and modification times tell."""

import hashlib
import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from dropvae.errors import InputError
from dropvae.files import digest
from dropvae.sources import mosaic
from dropvae.sources.protocol import Reader
from dropvae.sources.reader import reading

FILE_SUFFIXES = (".h5", ".hdf5", ".nc", ".nc4")
TILE_NAME = re.compile(r"\d+\.(h5|nc)")
CLOCK = re.compile(r"(\d+)d[-_](\d+)h[-_](\d+)m[-_](\d+)s(?:[-_](\d+)ms)?$")
SECONDS = re.compile(r"\d+\.\d+")


def time_in_name(stem: str) -> float | None:
    """The time in ``00d-02h-10m-00s-000ms``, ``drop_distr_00d_02h_10m_00s`` or ``7800.0``."""
    if match := CLOCK.search(stem):
        days, hours, minutes, seconds, ms = map(int, match.groups("0"))
        return round(((days * 24 + hours) * 60 + minutes) * 60 + seconds + ms / 1000, 3)
    return round(float(stem), 3) if SECONDS.fullmatch(stem) else None


@dataclass(frozen=True)
class Listed:
    """What every snapshot knows before it is opened."""

    time_s: float
    location: str
    layout: str
    fingerprint: str
    modified_s: float
    files: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class Refused(Listed):
    """A time that cannot be used. It fails alone, when it is opened."""

    error: InputError

    def open(self) -> Reader:
        raise self.error


@dataclass(frozen=True)
class FileSnapshot(Listed):
    def open(self) -> Reader:
        from dropvae.sources import hdf5

        return hdf5.open_single(self.location)


@dataclass(frozen=True)
class TiledSnapshot(Listed):
    fuller: str = ""  # a snapshot beside this one that has more tiles

    def open(self) -> Reader:
        from dropvae.sources import hdf5

        folder, last_tile = Path(self.location), None
        with suppress(InputError, IndexError):  # damage to another snapshot is reported there
            last_tile = (
                hdf5.read_header(_tile_paths(Path(self.fuller))[-1]) if self.fuller else None
            )
        extent = mosaic.Extent(_columns_in_namelist(folder.parent.parent / "input.json"), last_tile)
        return hdf5.open_tiles(self.location, _tile_paths(folder), extent)


def file_snapshot(path: Path) -> FileSnapshot:
    status = path.stat()
    time_s = time_in_name(path.stem)
    return FileSnapshot(
        _time_inside(path) if time_s is None else time_s,
        str(path),
        "pinacles_hdf5" if path.suffix in (".h5", ".hdf5") else "stacked_netcdf",
        digest(status.st_size, status.st_mtime_ns),
        status.st_mtime,
    )


def tiled_snapshot(folder: Path) -> TiledSnapshot | None:
    """The folder as a snapshot, if it holds tile files or is about to."""
    time_s = time_in_name(folder.name)
    with os.scandir(folder) as listing:
        entries = [entry.name for entry in listing]
    names = sorted(filter(TILE_NAME.fullmatch, entries))
    if not names and (time_s is None or any(not name.startswith(".") for name in entries)):
        return None
    fingerprint, modified_s, files = stat_files(folder, names)
    return TiledSnapshot(
        _time_inside(folder / names[0]) if time_s is None else time_s,
        str(folder),
        "pinacles_hdf5_tiles" if CLOCK.search(folder.name) else "pinacles_netcdf_tiles",
        fingerprint,
        modified_s or folder.stat().st_mtime,
        files=files,
    )


def stat_files(folder: Path, names: list[str]) -> tuple[str, float, int]:
    """A fingerprint of these files, when the last of them was written, and how many exist."""
    lines, newest_ns = [], 0
    descriptor = os.open(folder, os.O_RDONLY)  # spares a walk down the path for every file
    try:
        for name in names:
            try:
                status = os.stat(name, dir_fd=descriptor)
            except FileNotFoundError:  # purged since the listing, or a link to nothing
                continue
            lines.append(f"{name} {status.st_size} {status.st_mtime_ns}")
            newest_ns = max(newest_ns, status.st_mtime_ns)
    finally:
        os.close(descriptor)
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16], newest_ns / 1e9, len(lines)


def _tile_paths(folder: Path) -> list[str]:
    with reading(folder):
        paths = [path for path in folder.iterdir() if TILE_NAME.fullmatch(path.name)]
    return [str(path) for path in sorted(paths, key=lambda path: (int(path.stem), path.suffix))]


def _time_inside(path: Path) -> float:
    from dropvae.sources import hdf5

    return round(hdf5.read_time_s(str(path)), 3)


def _columns_in_namelist(path: Path) -> tuple[int, int]:
    try:
        nx, ny, _ = json.loads(path.read_bytes())["grid"]["n"]
        return int(nx), int(ny)
    except (OSError, ValueError, LookupError, TypeError):
        return 0, 0
