"""A trained model: encoding, decoding and colours in NumPy, and its file."""

import hashlib
import html
import json
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import ArrayLike

from dropvae.bins import Bins
from dropvae.errors import InputError
from dropvae.files import digest, write_bytes, write_json
from dropvae.model.colours import ColourScale, bin_leeway
from dropvae.model.layers import Activation, Layers, Network, flatten, in_batches, unflatten
from dropvae.threads import in_main_thread, one_blas_thread, threaded

FORMAT = 1
MODEL_FILE = "model.safetensors"
READABLE_FILE = "model.json"
SLAB_ROWS = 2**16  # what one thread takes at a time
_MICROMETRES_IN = {"m": 1e6, "cm": 1e4, "mm": 1e3}


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A β-VAE of droplet spectra on one bin grid."""

    bins: Bins
    encoder: Layers  # features -> posterior mean less its anchor, then logit of its spread
    decoder: Layers  # latents -> logits of the spectrum
    anchors: np.ndarray  # (bin, latent); see colours.py. Zero for a model without anchors.
    activation: Activation
    features: Literal["sqrt", "linear"]
    colour_scale: ColourScale
    validation_error: float = 0.0  # mean over held-out cells of Σ(x − decode(encode(x)))²
    history: dict[str, list[float]] = field(default_factory=dict)
    info: dict[str, Any] = field(default_factory=dict)

    @property
    def latents(self) -> int:
        return self.anchors.shape[1]

    @cached_property
    def fingerprint(self) -> str:
        """Changes with anything that changes a latent, a decoded spectrum or a colour."""
        hashes = {k: hashlib.sha256(v.tobytes()).hexdigest() for k, v in self._arrays().items()}
        scale = asdict(self.colour_scale)
        return digest(hashes, self.bins.diameters_um, self.activation, self.features, scale)

    def encode(self, dsd: ArrayLike, bins: Bins | None = None) -> np.ndarray:
        """The (..., latent) posterior mean of (..., bin) masses in any unit.

        Empty spectra, and those that hold NaN or infinity, give NaN. Negative masses count as
        zero. ``bins``, or an xarray ``diameter`` coordinate, must be the model's grid.
        """
        masses, count = self._checked(dsd, bins), self.latents
        return _over_last_axis(lambda x: self._posterior_of_masses(x)[:, :count], masses, count)

    def posterior(self, dsd: ArrayLike, bins: Bins | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The posterior's mean and standard deviation, for the input of ``encode``."""
        masses = self._checked(dsd, bins)
        both = _over_last_axis(self._posterior_of_masses, masses, 2 * self.latents)
        mean, logit = np.split(both, 2, axis=-1)
        return mean.copy(), np.exp(np.minimum(logit, 0)) / (1 + np.exp(-np.abs(logit)))

    def encode_unit(self, spectrum: np.ndarray) -> np.ndarray:
        """``encode`` without its checks, for non-negative (cell, bin) rows that sum to 1."""
        # Each latent's values lie together, as the network gives them and as colouring takes them.
        latent = np.empty((len(spectrum), self.latents), np.float32, order="F")
        with one_blas_thread():
            return in_batches(lambda x: self._posterior(x)[:, : self.latents], spectrum, latent)

    def decode(self, latent: ArrayLike) -> np.ndarray:
        """The (..., bin) spectra of (..., latent). They are not negative and sum to 1."""
        return _over_last_axis(self._decode, self._checked_latent(latent), len(self.bins))

    def rgb(self, latent: ArrayLike) -> np.ndarray:
        """The (..., 3) colours of (..., latent), in 0..1. NaN stays NaN."""
        return self.colour_scale.rgb(self._checked_latent(latent))

    def errors(self, spectrum: ArrayLike) -> np.ndarray:
        """Σ(x − decode(encode(x)))² of each of the (..., bin) spectra, which sum to 1."""

        def error(rows: np.ndarray) -> np.ndarray:
            return np.square(rows - self._decode(self.encode_unit(rows))).sum(axis=1, keepdims=True)

        return _over_last_axis(error, self._checked(spectrum, None), 1)[..., 0]

    def check_bins(self, bins: Bins, source: str = "the data") -> None:
        if not self.bins.matches(bins):
            raise InputError(
                f"{source} is on another bin grid ({bins}) than the model ({self.bins}); "
                "rebin it, or train a model on its grid"
            )

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write one file that holds the whole model, and a copy of its header for people."""
        header = {
            "format": FORMAT,
            "fingerprint": self.fingerprint,
            "validation_error": self.validation_error,
            "activation": self.activation,
            "features": self.features,
            "colour_scale": asdict(self.colour_scale),
            "info": self.info,
            "diameter_um": self.bins.diameters_um,
            "history": self.history,
        }
        # One key, because safetensors writes several in a random order.
        metadata = {"dropvae": json.dumps(header, sort_keys=True)}
        home = Path(folder).expanduser()
        write_json(home / READABLE_FILE, header)
        write_bytes(home / MODEL_FILE, safetensors.numpy.save(self._arrays(), metadata))

    def __repr__(self) -> str:
        return f"<Model {self.fingerprint}: {self.bins}, error {self.validation_error:.3g}>"

    def _repr_html_(self) -> str:
        def widths(layers: Layers) -> str:
            shapes = [layers[f"Dense_{i}"]["kernel"].shape for i in range(len(layers))]
            return " → ".join(map(str, [shapes[0][0], *(shape[1] for shape in shapes)]))

        facts = {
            "bins": self.bins,
            "encoder": widths(self.encoder),
            "decoder": widths(self.decoder),
            "validation error": f"{self.validation_error:.3g}",
        } | {k.replace("_", " "): v for k, v in self.info.items() if isinstance(v, int | str)}
        rows = "".join(
            f"<tr><th>{html.escape(name)}</th><td>{html.escape(str(value))}</td></tr>"
            for name, value in facts.items()
        )
        return f"<table><caption>dropvae model {self.fingerprint}</caption>{rows}</table>"

    @cached_property
    def _encoder(self) -> Network:
        return Network(self.encoder, self.activation)

    @cached_property
    def _decoder(self) -> Network:
        return Network(self.decoder, self.activation)

    @cached_property
    def _anchors_and_leeway(self) -> np.ndarray:
        return np.hstack([self.anchors, bin_leeway(self.bins)])

    def _arrays(self) -> dict[str, np.ndarray]:
        networks = flatten({"encoder": self.encoder, "decoder": self.decoder})
        return networks | {"anchors": np.ascontiguousarray(self.anchors)}

    def _posterior(self, spectrum: np.ndarray) -> np.ndarray:
        features = np.sqrt(spectrum) if self.features == "sqrt" else spectrum
        both = self._encoder(features)
        if self.anchors.any():
            linear = (spectrum @ self._anchors_and_leeway).T.copy()
            anchor, leeway, drift = linear[:-1], linear[-1], both.T[: self.latents]
            drift[:] = anchor + leeway * np.tanh(drift / leeway)
        return both

    def _posterior_of_masses(self, masses: np.ndarray) -> np.ndarray:
        positive, ones = np.maximum(masses, 0, dtype=np.float64), np.ones(len(self.bins))
        with np.errstate(over="ignore"):
            total = positive @ ones
        if (huge := np.isinf(total)).any():  # finite masses can have a sum that is not
            positive[huge] /= 2 * len(ones)
            total[huge] = positive[huge] @ ones
        total[(total == 0) | ~np.isfinite(masses).all(axis=1)] = np.nan
        return self._posterior((positive / total[:, None]).astype(np.float32))

    def _decode(self, latent: np.ndarray) -> np.ndarray:
        logits = self._decoder(latent)
        weights = np.exp(logits - logits.max(axis=1, keepdims=True))
        return weights / weights.sum(axis=1, keepdims=True)

    def _checked(self, dsd: Any, bins: Bins | None) -> np.ndarray:
        """A plain array with the bins last, if it is on the model's grid."""
        if bins is not None:
            self.check_bins(bins)
        if "diameter" in getattr(dsd, "coords", ()):
            diameter = dsd.coords["diameter"]
            to_um = _MICROMETRES_IN.get(diameter.attrs.get("units"), 1.0)
            self.check_bins(Bins(diameter.to_numpy() * to_um))
            dsd = dsd.transpose(..., *diameter.dims)
        elif "bin" in getattr(dsd, "dims", ()):
            dsd = dsd.transpose(..., "bin")
        masses = _numbers(dsd)
        if masses.shape[-1:] != (len(self.bins),):
            raise InputError(
                f"the model takes spectra with {self.bins} along the last axis, "
                f"got shape {masses.shape}"
            )
        return masses

    def _checked_latent(self, latent: Any) -> np.ndarray:
        if "component" in getattr(latent, "dims", ()):
            latent = latent.transpose(..., "component")
        values = _numbers(latent).astype(np.float32, copy=False)
        if values.shape[-1:] != (self.latents,):
            raise InputError(
                f"expected {self.latents} latents along the last axis, got shape {values.shape}"
            )
        return values


def load_model(folder: str | os.PathLike[str]) -> Model:
    """Read the model in a folder such as ``out/model``. The file holds numbers and text only."""
    path = Path(folder).expanduser()
    path = path if path.is_file() else path / MODEL_FILE
    if not path.is_file():
        raise InputError(f"{folder}: holds no trained model ({MODEL_FILE} is missing)")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})["dropvae"])
            arrays = {name: file.get_tensor(name) for name in list(file.keys())}
        model = _assemble(header, arrays) if header["format"] <= FORMAT else None
        intact = model is None or model.fingerprint == header["fingerprint"]
    except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: damaged, or not a dropvae model ({error})") from None
    if model is None:
        raise InputError(
            f"{path}: has model format {header['format']}, and this dropvae reads up to {FORMAT}; "
            "upgrade dropvae"
        )
    if not intact:
        raise InputError(f"{path}: damaged; its weights do not match their fingerprint")
    return model


def _assemble(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Model:
    anchors = arrays.pop("anchors")
    networks, scale = unflatten(arrays), header["colour_scale"]
    return Model(
        bins=Bins(header["diameter_um"]),
        encoder=networks["encoder"],
        decoder=networks["decoder"],
        anchors=anchors,
        activation=header["activation"],
        features=header["features"],
        colour_scale=ColourScale(tuple(scale["low"]), tuple(scale["high"])),
        validation_error=header["validation_error"],
        history=header["history"],
        info=header["info"],
    )


def _numbers(values: ArrayLike) -> np.ndarray:
    """A float array in which masked values, as netCDF4 returns them, are NaN."""
    array = np.asanyarray(values)
    if array.dtype.kind not in "fiu":
        raise InputError(f"expected an array of real numbers, got {array.dtype}")
    return np.asarray(np.ma.filled(array if array.dtype.kind == "f" else array * 1.0, np.nan))


def _over_last_axis(
    function: Callable[[np.ndarray], np.ndarray], array: np.ndarray, width: int
) -> np.ndarray:
    rows = array.reshape(-1, array.shape[-1])
    result = np.empty((len(rows), width), np.float32)

    def fill(start: int) -> None:
        part = slice(start, start + SLAB_ROWS)
        in_batches(function, rows[part], result[part])

    starts = range(0, len(rows), SLAB_ROWS)
    # A caller in another thread, such as a Dask task, is parallel already.
    spread = len(starts) > 1 and in_main_thread()
    with one_blas_thread():
        list(threaded(fill, starts, 4) if spread else map(fill, starts))
    return result.reshape(*array.shape[:-1], width)
