"""``dropvae init``: a first config for some runs."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from dropvae.config import Config
from dropvae.errors import ConfigError
from dropvae.files import write_bytes
from dropvae.settings import load_settings
from dropvae.sources.discover import find_snapshots

_TEXT = """\
# Relative paths start at this file. Commented values are examples; docs/config.md has every key.
output = "out"

[runs]  # name = a folder, a list of restart folders, or a glob
{runs}

[cells]
# threshold = 1e-5  # kg/kg; a cell is cloudy where its summed bins exceed it
# carry = ["w", "T", "qv"]  # kept for each cloudy cell; default: those of u, v, w, T, qv that exist

[fields]
# dense = false  # keep no copy of clear air: a tenth of the disk

[train]
# steps = 14400  # default: enough for the data at hand
# seed = 0

[model]
# pin = true  # never retrain
# path = "other/out/model"  # apply a saved model

[render]
# times_s = [7200, 14400, 21600]  # default: three times around the onsets of rain

[cluster]
# workers = 16  # default: one a core

[slurm]  # for dropvae submit
# account = "my-project"
# partition = "cpu"
# gpu_partition = "gpu"
# time = "02:00:00"
"""


def write_config(path: Path, runs: Sequence[str]) -> None:
    """Write a config for ``NAME=PATH`` pairs. A repeated name lists restart folders."""
    if path.exists():
        raise ConfigError(f"{path} exists; choose another name with --file")
    locations: dict[str, list[str]] = {}
    for pair in runs:
        name, _, location = pair.partition("=")
        if not location:
            raise ConfigError(f"expected NAME=PATH, got {pair!r}")
        locations.setdefault(name, []).append(location)
    config = load_settings(Config, {"output": path.parent / "out", "runs": locations})
    for found in config.runs.values():
        find_snapshots(found)
    lines = []
    for name, typed in locations.items():
        places = [_from_config(place, path) for place in typed]
        lines.append(f"{_key(name)} = {_toml(places if len(places) > 1 else places[0])}")
    write_bytes(path, _TEXT.format(runs="\n".join(lines)).encode())


def _from_config(location: str, config: Path) -> str:
    if location.startswith(("/", "~")) or "://" in location:
        return location
    return os.path.relpath(location, config.parent.resolve())


def _key(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else _toml(name)


def _toml(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)  # JSON's strings and arrays are also TOML's
