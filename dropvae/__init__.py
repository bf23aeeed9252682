"""See where and when rain forms in large-eddy simulations with bin microphysics."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dropvae.errors import DropvaeError
from dropvae.version import __version__

if TYPE_CHECKING:
    from dropvae.model.saved import Model, load_model
    from dropvae.study import Study

__all__ = ["DropvaeError", "Model", "Study", "__version__", "load_model"]

# Imported on first use, so that `dropvae --help` and Dask workers start quickly.
_HOMES = {"Model": "model.saved", "Study": "study", "load_model": "model.saved"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dropvae' has no attribute {name!r}")
    return getattr(import_module(f"dropvae.{_HOMES[name]}"), name)
