"""The [render] table of a config."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from dropvae.settings import Settings, as_list

Share = Annotated[float, Field(gt=0, lt=1)]


class RenderSettings(Settings):
    # The times of the 3-D and composition figures. Default: three, chosen around the onsets.
    times_s: Annotated[
        tuple[Annotated[float, Field(ge=0)], ...], BeforeValidator(as_list), Field(max_length=12)
    ] = ()
    # Vector formats, written beside each plot's PNG.
    formats: Annotated[tuple[Literal["png", "pdf", "svg"], ...], BeforeValidator(as_list)] = (
        "pdf",
    )
    # Rain has set in when this share of the cloudy cells is in the pathway's rain stages.
    onset_threshold: Share = 0.05
    animation: bool = True
