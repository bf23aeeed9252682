"""The ``[train]`` table of a config."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from dropvae.model.layers import Activation
from dropvae.settings import Settings, as_list


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"a layer's width cannot be {str(value).lower()}")
    return value


Width = Annotated[int, BeforeValidator(_not_boolean), Field(ge=1, le=4096)]
Widths = Annotated[tuple[Width, ...], BeforeValidator(as_list), Field(min_length=1, max_length=16)]


class TrainSettings(Settings):
    """How the β-VAE is built and trained. None leaves a value to the data and the device."""

    steps: int | None = Field(None, ge=1, le=10**9)
    seed: int = Field(0, ge=0, lt=2**32)
    batch: int | None = Field(None, ge=1, le=2**22)  # cells a step, over all devices
    beta: float = Field(1e-5, ge=0)
    anchor: float = Field(3e-4, ge=0)  # pull of the latents towards their colours; 0: none
    mixing: float = Field(0.15, ge=0, le=1)  # share of training cells mixed with a second one
    latents: int = Field(3, ge=1, le=32)
    encoder: Widths = (64, 64, 64, 64)
    decoder: Widths = (64, 64, 64, 64)
    activation: Activation = "silu"
    features: Literal["sqrt", "linear"] = "sqrt"
    optimiser: Literal["whitened", "adam"] = "whitened"
    learning_rate: float | None = Field(None, gt=0)
    schedule: Literal["decay", "constant"] = "decay"
    window: int = Field(2**22, ge=16, le=2**28)  # cells held on each device
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    device: Literal["auto", "cpu", "gpu"] = "auto"
    checkpoint_every_s: float = Field(30.0, ge=0)

    def identity(self) -> dict[str, Any]:
        """The settings whose change makes a trained model stale."""
        return self.model_dump(mode="json", exclude={"device", "checkpoint_every_s"})
