"""From the locations of a run to its snapshots, by listing folders."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from dropvae.errors import InputError, NoSnapshots
from dropvae.files import digest
from dropvae.progress import log
from dropvae.sources.protocol import Snapshot
from dropvae.sources.snapshots import (
    FILE_SUFFIXES,
    TILE_NAME,
    Refused,
    TiledSnapshot,
    file_snapshot,
    tiled_snapshot,
    time_in_name,
)

FIELDS = ("fields", "fields.zarr")
BESIDE_FIELDS = {"fields2d", "Restart"}  # their files are named like snapshots
MAX_DEPTH = 2  # from a parent of restarts to a folder with fields in it: restart/simname/fields

Folders = dict[str, list[Snapshot]]  # the snapshots of each folder that a simulation wrote into


def find_snapshots(
    locations: Sequence[str], report: Callable[[str], object] = log.info
) -> list[Snapshot]:
    """One run's snapshots in time order. Where folders share a time, the later folder wins."""
    folders: Folders = {}
    for location in locations:
        try:
            found = _find(location)
        except InputError:
            raise
        except (OSError, ValueError) as error:
            raise InputError(f"cannot list {location}: {error}") from error
        _check_one_run(location, found)
        for folder, snapshots in found.items():
            folders[folder] = folders.pop(folder, []) + snapshots

    chosen: dict[float, tuple[str, Snapshot]] = {}
    for folder, snapshots in folders.items():
        replaced = defaultdict(list)
        for snapshot in _one_a_time(snapshots):
            if snapshot.time_s in chosen:
                replaced[chosen[snapshot.time_s][0]].append(snapshot.time_s)
            chosen[snapshot.time_s] = folder, snapshot
        for earlier, times_s in replaced.items():
            first, last = f"{min(times_s):.10g}", f"{max(times_s):.10g}"
            span = f"at {first} s" if first == last else f"from {first} to {last} s"
            report(f"{earlier} and {folder} overlap {span}: using the later folder, {folder}")
    return [chosen[time_s][1] for time_s in sorted(chosen)]


def _find(location: str) -> Folders:
    location = location.removeprefix("file://")
    if re.match(r"[\w+:]+://", location):
        from dropvae.sources.fields_store import store_snapshots

        return {location: store_snapshots(location)}
    if Path(location).exists():
        paths = [Path(location)]
    else:
        paths = [path for path in _expand(Path(location)) if not _beside_fields(path)]
    if not paths:
        raise NoSnapshots(f"{location} matches no file or folder")
    paths = [p.parent if TILE_NAME.fullmatch(p.name) else p for p in paths]
    paths = sorted(set(paths), key=_natural)

    found = _merge([_search(path, MAX_DEPTH) for path in paths])
    if not found:  # only now, or the stats.nc beside a run's fields would be opened
        files = [path for path in paths if path.suffix in FILE_SUFFIXES and path.is_file()]
        found = _merge([{str(path.parent): [file_snapshot(path)]} for path in files])
    if not found:
        raise NoSnapshots(
            f"{location} holds no snapshots: expected a PINACLES run with fields/ or fields.zarr, "
            "drop_distr_*.nc files, or a fields store of dropvae"
        )
    return found


def _expand(pattern: Path) -> list[Path]:
    """A glob's matches. The part of it that exists is a path, whatever its characters."""
    root = next(folder for folder in pattern.absolute().parents if folder.exists())
    matches = root.glob(str(pattern.absolute().relative_to(root)))
    return [p for p in matches if not any(s.startswith(".") for s in p.relative_to(root).parts)]


def _beside_fields(path: Path) -> bool:
    return any(
        folder.name in BESIDE_FIELDS and not any((folder / name).exists() for name in FIELDS)
        for folder in (path, path.parent, path.parent.parent)
    )


def _search(path: Path, depth: int) -> Folders:
    """The snapshots at a path, or else in the folders up to ``depth`` levels below it."""
    if snapshot := _as_snapshot(path):
        return {str(path.parent): [snapshot]}
    if not path.is_dir():
        return {}
    if (path / ".zgroup").exists() or path.name == "fields.zarr":
        if (snapshots := _zarr_snapshots(path)) is not None:
            return {str(path): snapshots}
    elif (path / "zarr.json").exists():
        return {str(path): _zarr_snapshots(path) or []}
    if inside := [path / name for name in FIELDS if (path / name).is_dir()]:
        found = _merge([_search(folder, 1) for folder in inside])
        if all(Path(folder) in inside for folder in found):
            return {str(inside[0]): [s for snapshots in found.values() for s in snapshots]}
        return found

    children = sorted((p for p in path.iterdir() if not p.name.startswith(".")), key=_natural)
    snapshots = [s for child in children if (s := _as_snapshot(child, by_name=True))]
    if snapshots:
        return {str(path): snapshots}
    below = [c for c in children if depth and c.is_dir() and not _beside_fields(c)]
    found = _merge([_search(child, depth - 1) for child in below])
    return found or ({str(path): []} if path.name == "fields" else {})


def _as_snapshot(path: Path, *, by_name: bool = False) -> Snapshot | None:
    try:
        if path.suffix in FILE_SUFFIXES and not path.is_dir():
            return None if time_in_name(path.stem) is None else file_snapshot(path)
        if path.is_dir() and not (by_name and time_in_name(path.name) is None):
            return tiled_snapshot(path)
    except FileNotFoundError:  # purged since the listing, or a link to nothing
        pass
    return None


def _zarr_snapshots(path: Path) -> list[Snapshot] | None:
    if (path / "zarr.json").exists():
        from dropvae.sources.fields_store import store_snapshots

        return store_snapshots(str(path))
    from dropvae.sources.pinacles_zarr import zarr_snapshots

    return zarr_snapshots(path)


def _merge(parts: Sequence[Folders]) -> Folders:
    merged: Folders = defaultdict(list)
    for part in parts:
        for folder, snapshots in part.items():
            merged[folder] += snapshots
    return merged


def _natural(path: Path) -> list[list[str | int]]:
    """A sort key under which restart_2 comes before restart_10."""
    return [
        [int(word) if i % 2 else word for i, word in enumerate(re.split(r"(\d+)", part))]
        for part in path.parts
    ]


def _check_one_run(location: str, folders: Folders) -> None:
    """A restart neither begins at time zero nor covers just the times of its predecessor."""
    times = {folder: [s.time_s for s in found] for folder, found in folders.items() if found}
    spans = {folder: (min(times_s), max(times_s)) for folder, times_s in times.items()}
    for (one, (first, last)), (other, span) in itertools.combinations(spans.items(), 2):
        if first == span[0] and (first == 0 or first < last == span[1]):
            raise InputError(
                f"{location} matches {one} and {other}, which both start at {first:.10g} s and so "
                "look like different runs. Give each run its own name or, if they are restarts of "
                "one run, list the folders in order"
            )


def _one_a_time(snapshots: Sequence[Snapshot]) -> list[Snapshot]:
    """One folder's snapshots. Of two for one time, nothing says which is right."""
    tiled = [s for s in snapshots if isinstance(s, TiledSnapshot)]
    fullest = {s.layout: s for s in sorted(tiled, key=lambda s: s.files)}
    by_time: dict[float, dict[str, Snapshot]] = defaultdict(dict)
    for s in snapshots:
        if isinstance(s, TiledSnapshot) and s.files < fullest[s.layout].files:
            s = replace(s, fuller=fullest[s.layout].location)
        by_time[s.time_s][s.location] = s

    result = []
    for time_s, rivals in by_time.items():
        first, *others = rivals.values()
        if others:
            error = InputError(
                f"{' and '.join(rivals)} both hold {time_s:.10g} s; "
                "remove one, or choose with a glob"
            )
            fingerprint = digest([s.fingerprint for s in rivals.values()])
            first = Refused(time_s, first.location, first.layout, fingerprint, 0.0, error)
        result.append(first)
    return result
