"""The ``[fields]``, ``[cells]`` and ``[model]`` tables of a config."""

from typing import Annotated

from pydantic import BeforeValidator, Field, field_validator

from dropvae.settings import LocalPath, Settings, as_list
from dropvae.store.cells import POSITION
from dropvae.store.variables import STANDARD


class FieldSettings(Settings):
    dense: bool = True  # keep a copy of every cell in fields/
    check_disk: bool = True  # refuse to start work that is not expected to fit


class CellSettings(Settings):
    # kg/kg. No cloud holds 0.1, so such a number was meant in g/kg.
    threshold: float = Field(1e-5, ge=1e-30, lt=0.1)
    carry: Annotated[tuple[str, ...], BeforeValidator(as_list), Field(max_length=24)] | None = None

    @field_validator("carry")
    @classmethod
    def _not_our_names(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if taken := {"mass", "spectrum", "time", *"xyz", *POSITION}.intersection(names or ()):
            raise ValueError(f"{min(taken)!r} is kept for every cell already; leave it out")
        return names

    @property
    def asked(self) -> tuple[str, ...]:
        """The variables to look for. Only those that the user listed have to exist."""
        return tuple(sorted(STANDARD if self.carry is None else set(self.carry)))


class ModelSettings(Settings):
    path: LocalPath | None = None  # use this saved model, and train none
    pin: bool = False  # keep the present model, whatever arrives or changes
    tolerance: float = Field(5.0, ge=1)  # retrain beyond this multiple of the validation error
