"""Reading measured drop spectra: the settings of `dropvae place`, and its files."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr
from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from dropvae.aircraft.columns import matching
from dropvae.aircraft.config import Name, Names, Preparation, Reading, Sources
from dropvae.aircraft.flights import latest_revisions, read_flights
from dropvae.aircraft.tables import NETCDF, find_files, read_columns
from dropvae.aircraft.units import convert, stated
from dropvae.analysis.probe import Per, Probe
from dropvae.errors import ConfigError, InputError
from dropvae.settings import LocalPath, Settings


class Spectrum(Settings):
    """Where a file holds number concentrations. The defaults are those of DISDRODB."""

    column: Names = ("drop_number_concentration",)
    per: Per | None = None  # default: "diameter", if the units show it
    units: str | None = None  # for files that state none
    edges: tuple[NonNegativeFloat, ...] | None = Field(default=None, min_length=2)  # of diameter
    edge_units: str = "um"
    least_water_kg_m3: NonNegativeFloat = 0  # thinner spectra are clear air, and not placed
    select: dict[Name, str | float] = Field(default_factory=dict)  # along further dimensions


class PlaceConfig(Settings):
    output: LocalPath
    study: LocalPath  # the output folder of an LES study
    files: Sources
    spectrum: Spectrum = Spectrum()
    read: Reading = Reading()
    reference_cells: PositiveInt = 50_000

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.files:
            raise ValueError("files is empty")
        return self


@dataclass(frozen=True)
class Measured:
    rows: pd.DataFrame  # flight and time
    mass: np.ndarray  # (row, class); NaN where a class is missing
    probe: Probe
    absolute: bool  # whether the mass is in kg m⁻³; without units, only its shape is known


def read_spectra(config: PlaceConfig) -> list[Measured]:
    """The spectra of each NetCDF file, and those of all tables together."""
    paths = find_files(source for source in config.files if isinstance(source, Path))
    paths = latest_revisions(paths)
    gridded = [path for path in paths if path.suffix.lower() in NETCDF]
    tables: list[Path | pd.DataFrame] = [path for path in paths if path not in gridded]
    tables += [source for source in config.files if isinstance(source, pd.DataFrame)]
    measured = [_read_netcdf(path, config.spectrum) for path in gridded]
    return [*measured, _read_tables(tables, config)] if tables else measured


def _read_tables(sources: list[Path | pd.DataFrame], config: PlaceConfig) -> Measured:
    """A column for each class. A pattern's matches are ordered by the numbers in their names."""
    spectrum, names, label = config.spectrum, list[str](), ""
    for source in sources:
        label = str(source) if isinstance(source, Path) else "the table"
        present = read_columns(source, spectrum.column, config.read, label).frame.columns
        for pattern in spectrum.column:
            names += sorted(matching(present, pattern), key=_numbers_in)
        if names:
            break
    if not names:
        raise InputError(f"{label}: has no column {list(spectrum.column)}; set spectrum.column")
    variables = {name: {"units": spectrum.units} for name in names}
    flights = read_flights(
        sources, Preparation.model_validate({"variables": variables, "read": config.read})
    )
    known = {name: u for name, u in flights.units.items() if u}
    units = next(iter(known.values()), None)
    concentration = flights.rows[names].to_numpy(np.float64, copy=True)
    for at, name in enumerate(names):
        if units and name in known:
            concentration[:, at] = _converted(concentration[:, at], known[name], units, name)
    rows = flights.rows[["flight", "time", "time_s"]]
    return _measured(rows, concentration, units, _configured_probe(spectrum), spectrum, label)


def _numbers_in(name: str) -> list[float]:
    return [float(number) for number in re.findall(r"\d+(?:\.\d+)?", name)]


def _converted(values: np.ndarray, source: str, target: str, label: str) -> np.ndarray:
    try:
        return convert(values, source, target)
    except ValueError:
        raise InputError(f"{label}: cannot convert {source!r} to {target!r}") from None


def _configured_probe(spectrum: Spectrum) -> Probe:
    if not spectrum.edges:
        raise ConfigError("spectrum.edges is required, as the files do not give their size classes")
    edges = _converted(np.array(spectrum.edges), spectrum.edge_units, "um", "spectrum.edge_units")
    return Probe.from_edges(edges)


def _read_netcdf(path: Path, spectrum: Spectrum) -> Measured:
    try:
        with xr.open_dataset(path, engine="netcdf4", decode_timedelta=False) as dataset:
            name = next((name for name in spectrum.column if name in dataset), None)
            if name is None:
                raise ValueError(f"it has no variable {list(spectrum.column)}; set spectrum.column")
            array = dataset[name].sel(spectrum.select).load()
            times = [dim for dim in array.dims if dim == "time" or array[dim].dtype.kind == "M"]
            if array.ndim != 2:
                labelled = {
                    d: array[d].to_numpy().tolist() for d in array.dims if array.sizes[d] < 6
                }
                raise ValueError(
                    f"{name} has the dimensions {array.dims}, not only time and size; "
                    f"choose in spectrum.select among {labelled}"
                )
            array = array.transpose(*times[:1], ...)
            probe = (
                _configured_probe(spectrum)
                if spectrum.edges
                else _own_probe(dataset, array, spectrum)
            )
    except (OSError, KeyError, ValueError) as error:
        raise InputError(f"{path}: {error}") from None
    along = array[array.dims[0]].to_numpy()
    rows = pd.DataFrame(
        {"flight": path.stem, "time": pd.NaT, "time_s": np.full(len(along), np.nan)}
    )
    if along.dtype.kind == "M":
        time = pd.Series(along).dt.as_unit("us")
        rows = rows.assign(time=time, time_s=(time - time.min().normalize()).dt.total_seconds())
    units = stated(array.attrs.get("units")) or spectrum.units
    return _measured(rows, array.to_numpy().astype(np.float64), units, probe, spectrum, str(path))


def _own_probe(dataset: xr.Dataset, array: xr.DataArray, spectrum: Spectrum) -> Probe:
    """From CF bounds, or DISDRODB's ``*_lower`` and ``*_upper`` beside ``*_center``."""
    size = array[array.dims[1]]
    stem = str(size.name).removesuffix("_center")
    if size.attrs.get("bounds") in dataset.variables:
        edges = dataset[size.attrs["bounds"]].transpose(..., size.name).to_numpy()
    elif {f"{stem}_lower", f"{stem}_upper"} <= set(dataset.variables):
        edges = np.stack([dataset[f"{stem}_lower"], dataset[f"{stem}_upper"]])
    else:
        return _configured_probe(spectrum)
    units = stated(size.attrs.get("units"))
    if not units and "edge_units" not in spectrum.model_fields_set:
        raise ValueError(f"{size.name} states no units; set spectrum.edge_units")
    return Probe(*convert(edges.astype(np.float64), units or spectrum.edge_units, "um"))


def _measured(
    rows: pd.DataFrame,
    concentration: np.ndarray,
    units: str | None,
    probe: Probe,
    spectrum: Spectrum,
    label: str,
) -> Measured:
    if concentration.shape[1] != len(probe):
        raise InputError(
            f"{label}: has {concentration.shape[1]} size classes, which need one edge more; "
            f"spectrum.edges has {len(probe) + 1}"
        )
    per = spectrum.per or "diameter"
    if units:
        try:
            concentration = convert(
                concentration, units, "m-3 um-1" if per == "diameter" else "m-3"
            )
        except ValueError:
            raise InputError(
                f"{label}: {units!r} is not a number concentration per {per}; set spectrum.per to "
                "'bin', 'diameter', 'log10 diameter' or 'ln diameter'"
            ) from None
    elif not spectrum.per:
        raise InputError(f"{label}: states no units; set spectrum.per, and spectrum.units")
    # No concentration is below zero, so that is a flag which the file did not declare.
    concentration = np.where(
        np.isfinite(concentration) & (concentration >= 0), concentration, np.nan
    )
    return Measured(rows, probe.mass(concentration, per), probe, bool(units))
