"""The variables that travel with the bins, and their CF names."""

from typing import Any

# Variables share one shard, which keeps a study inside a file quota. This many fit in it.
SHARD_VARIABLES = 32

# Name in PINACLES: CF standard name, units.
STANDARD = {
    "u": ("x_wind", "m s-1"),
    "v": ("y_wind", "m s-1"),
    "w": ("upward_air_velocity", "m s-1"),
    "T": ("air_temperature", "K"),
    "qv": ("humidity_mixing_ratio", "kg kg-1"),
}
WINDS = ("u", "v", "w")  # along x, y, z


def units_of(name: str, stated: str) -> str:
    """The source's units or, where PINACLES leaves them out, those that it works in."""
    return stated if stated not in ("", "None") else STANDARD.get(name, ("", ""))[1]


def cf_attributes(name: str, units: str) -> dict[str, Any]:
    return {"units": units} | ({"standard_name": STANDARD[name][0]} if name in STANDARD else {})
