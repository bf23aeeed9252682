"""A study's config."""

import unicodedata
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from dropvae.cluster.settings import ClusterSettings
from dropvae.cluster.slurm_settings import SlurmSettings
from dropvae.model.settings import TrainSettings
from dropvae.settings import LocalPath, Locations, Settings
from dropvae.stages.render_settings import RenderSettings
from dropvae.stages.settings import CellSettings, FieldSettings, ModelSettings

STAGES = ("rechunk", "extract", "train", "encode", "render")


def _file_name(name: str) -> str:
    plain = name.isprintable() and name == name.strip() and not set(name) & set("/\\")
    if not plain or not name or name.startswith(".") or len(name.encode()) > 100:
        raise ValueError(
            f"{name!r} cannot name a run, which becomes a folder name: use up to 100 bytes, "
            "without slashes, a leading dot or outer spaces"
        )
    return name


class Config(Settings):
    output: LocalPath
    runs: dict[Annotated[str, AfterValidator(_file_name)], Locations] = Field(
        min_length=1, max_length=64
    )
    fields: FieldSettings = Field(default_factory=FieldSettings)
    cells: CellSettings = Field(default_factory=CellSettings)
    train: TrainSettings = Field(default_factory=TrainSettings)
    model: ModelSettings = Field(default_factory=ModelSettings)
    render: RenderSettings = Field(default_factory=RenderSettings)
    cluster: ClusterSettings = Field(default_factory=ClusterSettings)
    slurm: SlurmSettings = Field(default_factory=SlurmSettings)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.train.latents != 3:
            raise ValueError("train.latents must be 3, one for each colour; see `dropvae sweep`")
        folders: dict[str, str] = {}
        for name, locations in self.runs.items():
            twin = folders.setdefault(unicodedata.normalize("NFC", name).casefold(), name)
            if twin != name:
                raise ValueError(f"runs {twin!r} and {name!r} would share a folder on some disks")
            for location in (place for place in locations if "://" not in place):
                if Path(location).resolve().is_relative_to(self.output.resolve()):
                    raise ValueError(
                        f"runs.{name}: {location} lies in the output folder; choose another output"
                    )
        return self
