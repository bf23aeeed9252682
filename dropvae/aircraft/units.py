"""Units as instrument teams spell them, converted by pint."""

import re
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pint

UNSTATED = {"", "none", "n/a", "na", "unitless", "unknown", "-"}

# Whole spellings that pint lacks or reads otherwise: its C is a coulomb, its mb a millibarn.
SPELLINGS = {
    "degC": r"c|(°|deg(ree)?s?)[ _.]?(c|celsius)|celsius",
    "degF": r"f|(°|deg(ree)?s?)[ _.]?(f|fahrenheit)|fahrenheit",
    "K": r"k|(°|deg(ree)?s?)[ _.]?k|kelvin",
    "degree": r"°|deg(ree)?s?([ _](north|east|n|e))?",
    "hPa": r"mb|hpa",
    "knot": r"kts?|knots",
    "ft": r"ft|feet",
    "m": r"met(er|re)s?",
    "um": r"microns?|micromet(er|re)s?",
    "percent": r"%|percent|pct",
    "permille": r"per ?mil(le)?|‰",
    "m/s": r"ms\^?-1|mps",
    "kg/m**3": r"kgm\^?-3",
    "g/m**3": r"gm\^?-3",
    # A dimension of their own keeps mole fractions from being taken for mass fractions.
    "mole_fraction": r"mol ?(/ ?mol|mol-1)",
    "micromole_fraction": r"ppmv?|[uµμ]mol ?(/ ?mol|mol-1)",
    "nanomole_fraction": r"ppbv?|nmol ?(/ ?mol|mol-1)",
    "picomole_fraction": r"pptv?|pmol ?(/ ?mol|mol-1)",
}


def stated(units: object) -> str | None:
    """The units as text, or None where a file only says that it has none."""
    text = "" if units is None else str(units).strip()
    return None if text.casefold() in UNSTATED else text


@cache
def _registry() -> "pint.UnitRegistry":
    import pint

    registry: pint.UnitRegistry = pint.UnitRegistry()
    registry.define("mole_fraction = [mole_fraction]")
    return registry


def _respell(units: str) -> str:
    for spelling, pattern in SPELLINGS.items():
        if re.fullmatch(pattern, units, re.IGNORECASE):
            return spelling
    units = re.sub(r"^(#|(number|particles|counts)\b)\s*|^(?=/)", "1 ", units)
    return re.sub(r"(?<=[a-zA-Z])(-?\d)\b", r"**\1", units)  # m s-1, kg/m3


def convert(values: np.ndarray, source: str, target: str) -> np.ndarray:
    """The values in other units. Raises ValueError where they measure different things."""
    source, target = _respell(source), _respell(target)
    if source == target:
        return values
    registry = _registry()
    # Nothing in a unit needs a long number, and pint would work out 9**9**9.
    if re.search(r"\d\W*(\*\*|\^)|\d{4}", f"{source} x {target}"):
        raise ValueError("not a unit")
    try:
        roots = [registry.get_root_units(units)[1] for units in (source, target)]
        converted = registry.Quantity(values, source).m_as(target)
    except Exception as error:  # pint's parser raises many kinds, AssertionError among them
        raise ValueError(str(error)) from None
    if roots[0] != roots[1]:  # to pint an angle is a pure number
        raise ValueError("they measure different things")
    return converted
