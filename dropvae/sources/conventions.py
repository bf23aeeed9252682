"""How sources name their bins, axes and units."""

import re
from collections.abc import Iterable

import numpy as np

from dropvae.bins import Bins
from dropvae.errors import IncompleteError, InputError

BIN_NAME = re.compile(r"ff1i(\d+)")  # PINACLES writes ff1i1, WRF ff1i01
# Some of PINACLES's writers leave the units out, and all of them do for qv.
PINACLES_UNITS = {"T": "K"} | dict.fromkeys("uvw", "m/s")
PINACLES_UNITS |= dict.fromkeys(("qv", "qc", "qr"), "kg/kg")
METRES = {"": 1.0, "m": 1.0, "km": 1e3, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "micron": 1e-6}
SECONDS = {"": 1, "s": 1, "sec": 1, "second": 1, "min": 60, "minute": 60}
SECONDS |= {"h": 3600, "hr": 3600, "hour": 3600, "d": 86400, "day": 86400}
AXIS_NAMES = {
    "x": {"x", "xc", "xt", "nx", "west_east"},
    "y": {"y", "yc", "yt", "ny", "south_north"},
    "z": {"z", "zc", "zt", "nz", "bottom_top", "height", "altitude", "level", "lev"},
    "time": {"time", "times", "t"},
    "bin": {"bin", "bins", "nbin", "nbins", "nkr", "size_bin", "diameter"},
}


def axis_of(dimension: object) -> str | None:
    """Which of x, y, z, time and bin a dimension's name stands for."""
    return next((a for a, names in AXIS_NAMES.items() if str(dimension).lower() in names), None)


def text(attribute: object) -> str:
    """An attribute as a string. PINACLES writes "None" for one that it lacks."""
    if isinstance(attribute, np.ndarray) and attribute.size == 1:
        attribute = attribute.item()
    value = attribute.decode(errors="replace") if isinstance(attribute, bytes) else str(attribute)
    return "" if value == "None" else value.strip()


def bin_names(names: Iterable[str]) -> tuple[str, ...]:
    """The names of PINACLES's bins, smallest drops first."""
    found: dict[int, str] = {}
    for name in names:
        match = BIN_NAME.fullmatch(name)
        if match and found.setdefault(int(match[1]), name) != name:
            raise InputError(f"{found[int(match[1])]} and {name} name the same bin")
    if not found:
        raise InputError(
            "it holds no bins (ff1i1 to ff1i33, or drop_distr); "
            "a run with bulk microphysics has none"
        )
    expected = range(1, len(Bins.pinacles()) + 1)
    if extra := [name for k, name in found.items() if k not in expected]:
        raise InputError(f"expected the bins ff1i1 to ff1i33, but it also holds {extra[0]}")
    if missing := [f"ff1i{k}" for k in expected if k not in found]:
        raise IncompleteError(f"missing bin {', '.join(missing)}")
    return tuple(found[k] for k in expected)


def check_bin_units(name: str, units: object) -> None:
    spelling = re.sub(r"[\s{}()^*.·]", "", text(units).lower()).replace("⁻¹", "-1")
    if spelling not in {"", "1", "-", "kg/kg", "kgkg-1", "g/g", "gg-1"}:
        raise InputError(f"the units of {name} are {text(units)!r}, but bins must be in kg/kg")


def in_metres(name: str, values: np.ndarray, units: object) -> np.ndarray:
    unit = re.sub(r"met(er|re)", "m", text(units).lower()).removesuffix("s")
    unit = re.sub(r"^(µ|μ|micro(?!n))", "u", unit).replace("kilo", "k").replace("milli", "m")
    if unit not in METRES or text(units) == "s":
        raise InputError(f"the units of {name} are {text(units)!r}, which is no known length")
    return np.asarray(values, dtype=np.float64) * METRES[unit]


def in_seconds(values: np.ndarray, units: object) -> np.ndarray:
    unit = text(units).lower().partition(" since ")[0]
    unit = unit.removesuffix("s") if len(unit) > 2 else unit
    if unit not in SECONDS:
        raise InputError(f"the units of time are {text(units)!r}, which is no known duration")
    return np.asarray(values, dtype=np.float64) * SECONDS[unit]
