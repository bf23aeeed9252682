"""The settings of `dropvae aircraft`."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import pandas as pd
from pydantic import (
    BeforeValidator,
    Field,
    InstanceOf,
    NonNegativeFloat,
    NonNegativeInt,
    PlainValidator,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
    TypeAdapter,
    ValidationInfo,
    field_validator,
    model_validator,
)

from dropvae.cluster.settings import ClusterSettings
from dropvae.model.reductions import Recipe
from dropvae.settings import LocalPath, Settings, as_list

MAX_VARIABLES = 64
RESERVED_NAME = re.compile(
    r"flight|time|time_s|split|takeoff_landing|unfamiliar|(node|pc)_\d+"
    r"|(autoencoder|pca)_(error|regime)"
)
LES_VARIABLES = {
    "height": {},
    "temperature": {},
    "updraft": {},
    "water": {"transform": "box-cox"},
    "effective_radius": {"transform": "box-cox"},
    "number": {"transform": "box-cox"},
}

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Names = Annotated[tuple[Name, ...], BeforeValidator(as_list), Field(min_length=1)]
Bound = Annotated[float, Field(allow_inf_nan=True)]
Components = Annotated[int, Field(ge=1, le=16)]


def _check_range(bounds: tuple[float, float] | None, key: str) -> None:
    if bounds and not bounds[0] <= bounds[1]:
        raise ValueError(f"{key} must be [lowest, highest], got {list(bounds)}")


def _source(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, pd.DataFrame):
        return value
    if not isinstance(value, str | os.PathLike):
        raise ValueError(f"expected a file, folder or glob, got {value!r}")
    return TypeAdapter(LocalPath).validate_python(value, context=info.context)


Source = Annotated[LocalPath | InstanceOf[pd.DataFrame], PlainValidator(_source)]
Sources = Annotated[tuple[Source, ...], BeforeValidator(as_list)]


class Reading(Settings):
    """What files do not say about themselves."""

    time: Annotated[tuple[Name, ...], BeforeValidator(as_list)] | None = None
    time_format: str | None = None
    flight: Name | None = None
    missing: Annotated[tuple[float | str, ...], BeforeValidator(as_list)] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str = "utf-8-sig"
    interval_s: Annotated[float, Field(ge=0.001, le=86400)] | None = None


class Variable(Settings):
    """One quantity. The steps apply in the order of these fields."""

    column: Names  # the first that a file has
    units: str | None = None
    factor: float = 1.0
    keep: tuple[Bound, Bound] | None = None
    binarise: float | None = None
    transform: Literal["box-cox"] | None = None
    fit: bool = True  # false: only filters rows and colours figures

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_range(self.keep, "keep")
        if self.binarise is not None and self.transform:
            raise ValueError("choose either binarise or transform")
        return self


class TakeoffLanding(Settings):
    column: Annotated[tuple[Name, ...], BeforeValidator(as_list)] = ()
    modulo: PositiveInt | None = None
    values: Annotated[tuple[float, ...], BeforeValidator(as_list)] = (0,)
    minutes: NonNegativeFloat = 0  # cut from both ends of each flight


class Split(Settings):
    by: Literal["row", "flight"] = "row"
    shares: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.7, 0.1, 0.2)
    folds: Annotated[int, Field(ge=0, le=20)] = 1  # further fits that test on unseen flights

    @model_validator(mode="after")
    def _check(self) -> Self:
        if abs(sum(self.shares) - 1) > 1e-6:
            raise ValueError(f"shares must sum to 1, got {list(self.shares)}")
        return self


class Search(Settings):
    trials: Annotated[int, Field(ge=0, le=10_000)] = 0  # of Hyperband
    penalties: tuple[NonNegativeFloat, ...] = ()
    thresholds: Annotated[tuple[float, ...], Field(min_length=1)] = (0.0,)
    components: tuple[Components, ...] = ()
    epochs: PositiveInt | None = None  # default: as the final fit


class Regimes(Settings):
    smallest_share: Annotated[float, Field(gt=0, le=0.5)] = 0.02
    most: Annotated[int, Field(ge=1, le=12)] = 7
    count: Annotated[int, Field(ge=1, le=12)] | None = None


class View(Settings):
    """A figure of one pair of latents, with a panel for each variable that colours it."""

    method: Literal["autoencoder", "pca"] = "autoencoder"
    axes: tuple[PositiveInt, PositiveInt] | None = None  # default: the most telling pair
    colour: Names
    where: dict[Name, tuple[Bound, Bound]] = Field(default_factory=dict)
    log: bool = False
    title: str | None = None


class Preparation(Settings):
    """The way from files to rows. A saved model keeps it, to treat new flights alike."""

    variables: Annotated[dict[Name, Variable], Field(min_length=1)]
    read: Reading = Reading()
    takeoff_landing: TakeoffLanding = TakeoffLanding()

    @field_validator("variables", mode="before")
    @classmethod
    def _fill_in_columns(cls, table: Any) -> Any:
        if isinstance(table, list | tuple):
            table = {str(name): {} for name in table}
        if not isinstance(table, Mapping):
            return table
        if taken := [name for name in table if RESERVED_NAME.fullmatch(str(name))]:
            raise ValueError(f"the name {taken[0]!r} is reserved; give the variable another")
        return {
            name: {"column": name, **entry} if isinstance(entry, Mapping) else {"column": entry}
            for name, entry in table.items()
        }

    @property
    def fitted(self) -> list[str]:
        return [name for name, variable in self.variables.items() if variable.fit]


class NewFlights(Preparation):
    files: Annotated[Sources, Field(min_length=1)]


class AircraftConfig(Preparation):
    output: LocalPath
    files: Sources = ()
    les: LocalPath | None = None  # the output folder of an LES study, in place of files
    les_cells: PositiveInt = 50_000
    seed: Annotated[NonNegativeInt, Field(lt=2**31)] = 0
    components: Components | None = None
    split: Split = Split()
    autoencoder: Recipe = Recipe()
    search: Search = Search()
    regimes: Regimes = Regimes()
    views: tuple[View, ...] = ()
    cluster: ClusterSettings = ClusterSettings()

    @model_validator(mode="before")
    @classmethod
    def _default_for_les(cls, table: Any) -> Any:
        is_les = isinstance(table, Mapping) and "les" in table
        return {"variables": LES_VARIABLES, **table} if is_les else table

    @property
    def latents(self) -> int:
        """Four as in the paper, but fewer than the variables."""
        return self.components or max(1, min(4, len(self.fitted) - 1))

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.files) == bool(self.les):
            raise ValueError("give either files or les")
        if not self.fitted:
            raise ValueError("variables: every one has fit = false")
        if (most := max((self.latents, *self.search.components))) > len(self.fitted):
            raise ValueError(f"components: {most} is more than the {len(self.fitted)} variables")
        if len(self.variables) > MAX_VARIABLES:
            raise ValueError(f"variables: {len(self.variables)} are more than {MAX_VARIABLES}")
        for view in self.views:
            self.check_view(view)
        return self

    def check_view(self, view: View) -> None:
        if unknown := [n for n in (*view.colour, *view.where) if n not in self.variables]:
            raise ValueError(f"views: {unknown[0]!r} is not among the variables")
        if view.axes and max(view.axes) > self.latents:
            raise ValueError(f"views: axes {list(view.axes)} exceed {self.latents} components")
        for name, bounds in view.where.items():
            _check_range(bounds, f"views: where.{name}")
