"""See where and when rain forms in large-eddy simulations with bin microphysics."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dropvae.errors import DropvaeError
from dropvae.version import __version__

if TYPE_CHECKING:
    from dropvae.aircraft.place import place
    from dropvae.aircraft.saved import AircraftModel, load_aircraft_model
    from dropvae.aircraft.study import AircraftStudy
    from dropvae.demo import demo_study
    from dropvae.model.saved import Model, load_model
    from dropvae.study import Study, from_xarray

__all__ = [
    "AircraftModel",
    "AircraftStudy",
    "DropvaeError",
    "Model",
    "Study",
    "__version__",
    "demo_study",
    "from_xarray",
    "load_aircraft_model",
    "load_model",
    "place",
]

# Imported on first use, so that `dropvae --help` and Dask workers start quickly.
_HOMES = {
    "AircraftModel": "aircraft.saved",
    "AircraftStudy": "aircraft.study",
    "Model": "model.saved",
    "Study": "study",
    "demo_study": "demo",
    "from_xarray": "study",
    "load_aircraft_model": "aircraft.saved",
    "load_model": "model.saved",
    "place": "aircraft.place",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dropvae' has no attribute {name!r}")
    return getattr(import_module(f"dropvae.{_HOMES[name]}"), name)
