"""Which rows are used, how they are split, and how they are normalised."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from dropvae.aircraft.config import Preparation, Variable
from dropvae.aircraft.flights import GROUND, Flights
from dropvae.errors import InputError

TRAIN, VALIDATION, TEST = PARTS = ("train", "validation", "test")
FEWEST_ROWS = 10


@dataclass(frozen=True)
class Selection:
    rows: pd.DataFrame  # flight, time, time_s and the variables, with every fitted one present
    units: dict[str, str | None]
    removed: pd.DataFrame  # by flight: rows read, rows that each step removed, rows kept
    availability: pd.DataFrame  # by flight: the share of rows in which a variable has a value
    files: dict[str, str]


def select_rows(flights: Flights, settings: Preparation) -> Selection:
    """Derive the variables and apply the filters, counting what each removes."""
    rows, variables = flights.rows.copy(), settings.variables
    for name, variable in variables.items():
        rows[name] *= variable.factor
    flight = pd.Categorical(rows["flight"], categories=list(flights.read))

    def per_flight(marked: pd.Series) -> pd.Series:
        return marked.groupby(flight, observed=False).sum()

    steps: dict[str, pd.Series] = {}
    if (rule := settings.takeoff_landing).column or rule.minutes:
        ground = rows.pop(GROUND) > 0 if rule.column else pd.Series(False, rows.index)
        if rule.minutes:
            if rows["time_s"].isna().any():
                raise InputError("takeoff_landing.minutes needs times; name them in read.time")
            time_s = rows["time_s"].groupby(flight, observed=True)
            after = rows["time_s"] - time_s.transform("min")
            before = time_s.transform("max") - rows["time_s"]
            ground |= np.minimum(after, before) < 60 * rule.minutes
        steps["take-off and landing"] = ground
    for name, variable in variables.items():
        if variable.keep:
            low, high = variable.keep
            # A bound typed as 0.3 must hold for a 0.3 that was converted or stored as float32.
            inside = rows[name].between(low - 1e-7 * abs(low), high + 1e-7 * abs(high))
            steps[f"{name} outside {low:g} to {high:g}"] = ~inside & rows[name].notna()
    for name, variable in variables.items():
        if variable.fit or variable.keep:
            steps[f"{name} missing"] = rows[name].isna()

    left = pd.Series(True, rows.index)
    read, present = pd.Series(flights.read), per_flight(left)
    removed = {"read": read, "repeated": read - present.to_numpy()}
    for step, marked in steps.items():
        removed[step] = per_flight(marked & left).set_axis(read.index)
        if not (left := left & ~marked).any():
            counts = ", ".join(f"{s}: {n.sum():,}" for s, n in removed.items() if n.sum())
            most = max(steps.keys() & removed.keys(), key=lambda name: (removed[name].sum(), name))
            raise InputError(
                f"no row is left after the step {step!r}; {most!r} removed most (rows {counts})"
            )
    removed["kept"] = per_flight(left).set_axis(read.index)
    shares = {name: per_flight(rows[name].notna()) / present.clip(lower=1) for name in variables}
    return Selection(
        rows[left].reset_index(drop=True),
        flights.units,
        pd.DataFrame(removed).rename_axis("flight"),
        pd.DataFrame(shares).set_axis(read.index).rename_axis("flight"),
        flights.files,
    )


def split_rows(count: int, shares: Sequence[float], seed: int) -> np.ndarray:
    """The part of each row, drawn at random."""
    if count < FEWEST_ROWS:
        raise InputError(f"only {count} rows are left; a fit needs at least {FEWEST_ROWS}")
    held = [max(1, round(count * share)) for share in shares[1:]]
    parts = np.repeat(PARTS, [max(count - sum(held), 0), *held])[:count]
    return np.random.default_rng(seed).permutation(parts)


def split_flights(
    flight: pd.Series, shares: Sequence[float], seed: int, fold: int = 0
) -> np.ndarray:
    """The part of each row, with whole flights in each. Each fold tests on the next flights."""
    sizes = flight.value_counts().sort_index()
    if len(sizes) < 3:
        raise InputError(f"a split by flight needs 3 flights with rows, got {list(sizes.index)}")
    share = (sizes / sizes.sum()).iloc[np.random.default_rng(seed).permutation(len(sizes))]

    def nearest_count(candidates: pd.Series, target: float) -> int:
        return int((candidates.cumsum() - target).abs().argmin()) + 1

    for _ in range(fold):
        tested = nearest_count(share.iloc[:-2], shares[2])
        share = pd.concat([share.iloc[tested:], share.iloc[:tested]])
    tested = nearest_count(share.iloc[:-2], shares[2])
    validated = nearest_count(share.iloc[tested:-1], shares[1])
    counts = [tested, validated, len(share) - tested - validated]
    part = dict(zip(share.index, np.repeat([TEST, VALIDATION, TRAIN], counts), strict=True))
    return flight.map(part).to_numpy(str)


@dataclass(frozen=True)
class Scale:
    """One variable's way to normalised units: binarise or Box–Cox, then shift and divide."""

    minimum: float = 0.0
    deviation: float = 1.0
    threshold: float | None = None
    power: float | None = None  # Box–Cox's λ, applied to (value + shift) / typical
    shift: float = 0.0
    typical: float = 1.0
    floor: float = 0.0  # keeps values below all training rows in the domain of Box–Cox

    @classmethod
    def fit(cls, name: str, training: np.ndarray, variable: Variable) -> Self:
        shape: dict[str, float] = {}
        if variable.binarise is not None:
            shape = {"threshold": variable.binarise}
        elif variable.transform and np.ptp(training) > 0:
            from scipy.stats import boxcox_normmax

            lowest = float(training.min())
            shift = 0.0 if lowest > 0 else 0.01 * float(training.std()) - lowest
            typical = float(np.median(training + shift))
            positive = (training + shift) / typical
            power = float(np.clip(boxcox_normmax(positive, method="mle"), -5, 5))
            floor = float(positive.min()) / 2
            shape = {"power": power, "shift": shift, "typical": typical, "floor": floor}
        shaped = cls(**shape).apply(training)
        if np.ptp(shaped) <= 1e-12 * np.abs(shaped).max():
            step = f" after binarising at {variable.binarise:g}" if "threshold" in shape else ""
            raise InputError(
                f"the variable {name!r} is constant ({shaped[0]:g}) in the training rows{step}; "
                "remove it, or set fit = false"
            )
        return cls(minimum=float(shaped.min()), deviation=float(shaped.std()), **shape)

    def apply(self, values: np.ndarray) -> np.ndarray:
        if self.threshold is not None:
            values = (values >= self.threshold - 1e-7 * abs(self.threshold)).astype(np.float64)
        elif self.power is not None:
            positive = np.maximum((values + self.shift) / self.typical, self.floor)
            values = special.boxcox(positive, self.power)
        return (values - self.minimum) / self.deviation

    def undo(self, normalised: np.ndarray) -> np.ndarray:
        """Back in the variable's units. A binarised one comes back as about 0 or 1."""
        values = normalised * self.deviation + self.minimum
        if self.power is None:
            return values
        return special.inv_boxcox(values, self.power) * self.typical - self.shift


def fit_scales(training: pd.DataFrame, settings: Preparation) -> dict[str, Scale]:
    return {
        name: Scale.fit(name, training[name].to_numpy(), settings.variables[name])
        for name in settings.fitted
    }


def normalise(rows: pd.DataFrame, scales: dict[str, Scale]) -> np.ndarray:
    """The (row, variable) array that PCA and the autoencoder see."""
    return np.column_stack([s.apply(rows[name].to_numpy(np.float64)) for name, s in scales.items()])
