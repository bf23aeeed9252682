"""The explorer's state and its answers. widget.js draws them; both talk over the kernel's comm."""

import base64
import io
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import anywidget
import numpy as np
import traitlets
from matplotlib.ticker import MaxNLocator
from PIL import Image

from dropvae.analysis.faces import cell_edges_m
from dropvae.analysis.spectra import mean_diameter_um, rain_fraction
from dropvae.errors import DropvaeError, InputError
from dropvae.explorer.snapshot import Selection, Snapshot, latent_limits
from dropvae.model.saved import load_model
from dropvae.plots.camera import Camera, Projection
from dropvae.plots.domain import frame_of
from dropvae.plots.volume import DEFAULT_CAMERA, Volume
from dropvae.store.output import Output

PIXELS = 900
READING_S = 0.12  # an answer shows what was read in this time, and the page asks for the rest
_QUESTION = ("run", "time_s", "azimuth_deg", "elevation_deg", "region", "cell", "_click", "_asked")


class Explorer(anywidget.AnyWidget):
    """Linked views of the cloud field, the latent space and the spectra.

    Gestures change these attributes, and setting one changes the views.

    Attributes
    ----------
    run, time_s
        The snapshot of that run that is nearest to that time is shown.
    azimuth_deg, elevation_deg
        Where the cloud field is seen from.
    region
        For each latent, the (low, high) bounds of the selection, or None for no bounds.
    cell
        The grid position (i, j, k) whose spectrum is shown, or None.
    """

    _esm = Path(__file__).with_name("widget.js").read_text(encoding="utf-8")
    _css = Path(__file__).with_name("widget.css").read_text(encoding="utf-8")

    run = traitlets.Unicode().tag(sync=True)
    time_s = traitlets.CFloat().tag(sync=True)
    azimuth_deg = traitlets.CFloat(DEFAULT_CAMERA.azimuth_deg).tag(sync=True)
    elevation_deg = traitlets.CFloat(DEFAULT_CAMERA.elevation_deg, min=-90, max=90).tag(sync=True)
    region = traitlets.Any((None, None, None)).tag(sync=True)
    cell = traitlets.Any(None).tag(sync=True)

    _click = traitlets.Any(None).tag(sync=True)  # shares of the picture's height and width
    _asked = traitlets.Int().tag(sync=True)
    _answered = traitlets.Int().tag(sync=True)
    _unfinished = traitlets.Bool().tag(sync=True)
    _status = traitlets.Unicode().tag(sync=True)
    _times = traitlets.Any().tag(sync=True)
    _diameter_um = traitlets.Any().tag(sync=True)
    _latent_axes = traitlets.Any().tag(sync=True)
    _densities = traitlets.Any(()).tag(sync=True)
    _field = traitlets.Dict().tag(sync=True)
    _mean = traitlets.Dict().tag(sync=True)
    _cell = traitlets.Dict().tag(sync=True)

    def __init__(self, output: Output, runs: Sequence[str]) -> None:
        stored = {run: snapshots for run in runs if (snapshots := output.encoded(run))}
        if not stored:
            raise DropvaeError(f"{output.root} has no encoded snapshot yet; run study.encode()")
        self._output, self._model = output, load_model(output.model)
        self._snapshot: Snapshot | None = None
        self._selection: Selection | None = None
        self._drawn: dict[tuple[Camera, Volume, bool], str] = {}
        self._seen_from = DEFAULT_CAMERA
        self._question: list[Any] = []
        times = {run: [s.time_s for s in snapshots] for run, snapshots in stored.items()}
        self._runs = list(times)
        first = stored[self._runs[0]]
        super().__init__(
            run=self._runs[0],
            time_s=max(first, key=lambda s: s.cells.record.cloudy_cells).time_s,
            _times=list(times.items()),
            _diameter_um=self._model.bins.diameters_um,
            _latent_axes=[_axis(*limits) for limits in latent_limits(self._model).tolist()],
        )
        self.observe(self._answer, _QUESTION)
        self._answer()

    def selected_cells(self) -> np.ndarray:
        """The (cell, 3) grid positions of the selection; of all cloudy cells without one."""
        selection = self._finished()
        pairs = zip(selection.snapshot.blocks, selection.masks, strict=True)
        return np.concatenate([np.empty((0, 3), np.int32), *(b.index[mask] for b, mask in pairs)])

    def mean_spectrum(self) -> np.ndarray:
        """The (bin,) mean spectrum of `selected_cells`; NaN if there are none."""
        return self._finished().mean_spectrum

    def __repr__(self) -> str:
        return f"<dropvae explorer: {self._status}>"

    @traitlets.validate("run")
    def _check_run(self, proposal: dict[str, Any]) -> str:
        if proposal["value"] not in self._runs:
            raise InputError(f"no encoded run {proposal['value']!r}; choose from {self._runs}")
        return proposal["value"]

    @traitlets.validate("time_s", "azimuth_deg", "elevation_deg")
    def _check_number(self, proposal: dict[str, Any]) -> float:
        if not np.isfinite(proposal["value"]):
            raise InputError(f"{proposal['trait'].name} must be finite, got {proposal['value']}")
        return proposal["value"]

    @traitlets.validate("region")
    def _check_region(self, proposal: dict[str, Any]) -> tuple[Any, ...]:
        try:
            return tuple(
                None if bounds is None else _on_axis(*map(float, bounds), limits=limits)
                for bounds, limits in zip(
                    proposal["value"], latent_limits(self._model), strict=True
                )
            )
        except (TypeError, ValueError):
            raise InputError(
                f"a region is (low, high) or None for each of 3 latents, got {proposal['value']!r}"
            ) from None

    @traitlets.validate("cell")
    def _check_cell(self, proposal: dict[str, Any]) -> tuple[int, ...] | None:
        if proposal["value"] is None:
            return None
        index = np.asarray(proposal["value"])
        if index.shape != (3,) or index.dtype.kind not in "iu" or index.min() < 0:
            raise InputError(f"a cell is three grid indices or None, got {proposal['value']!r}")
        return tuple(index.tolist())

    def _answer(self, _: object = None) -> None:
        # One message from the page changes several traits, and each of them calls this.
        if self._question == (question := [getattr(self, name) for name in _QUESTION]):
            return
        self._question = question
        with self.hold_sync():
            self._unfinished = False  # or the page would go on asking after a failure
            try:
                if self._click is not None:
                    self._pick()
                else:
                    self._show()
            except (DropvaeError, OSError) as error:
                self._snapshot, self._selection, self._status = None, None, str(error)
                self._field, self._mean, self._cell, self._densities = {}, {}, {}, ()
            finally:
                self._answered = self._asked

    def _pick(self) -> None:
        shown = self._selection or self._snapshot
        with self.hold_trait_notifications():
            self.cell = shown and shown.volume.cell_at(self._seen_from, PIXELS, *self._click)
            self._click = None

    def _show(self) -> None:
        snapshot = self._open()
        if not any(self.region):
            self._selection = None
        elif not self._selection or self._selection.region != self.region:
            self._selection = Selection(snapshot, self.region)
        selection = self._selection
        deadline = time.monotonic() + READING_S
        while step := _next_step(snapshot, selection):
            step()
            if time.monotonic() > deadline:
                break

        self._seen_from = Camera(self.azimuth_deg, self.elevation_deg)
        projection = Projection(self._seen_from, cell_edges_m(snapshot.volume.grid))
        self._field = _layout(projection) | self._pictures(snapshot, selection)
        self._unfinished = bool(_next_step(snapshot, selection)) or "all" not in self._field
        self._densities = [_data_url(image, "png") for image in snapshot.densities()]
        self._mean = self._describe_selection(selection)
        self._cell = self._describe_cell(snapshot, projection)
        record, read = snapshot.stored.cells.record, sum(len(b.index) for b in snapshot.blocks)
        count = ("" if snapshot.loaded else f"so far {read:,} of ") + f"{record.cloudy_cells:,}"
        self._status = f"{self.run} at {record.time_s / 60:g} min: {count} cloudy cells"

    def _open(self) -> Snapshot:
        """The snapshot asked for, as the stores hold it now: a scheduled run may have moved it."""
        stored = self._output.encoded(self.run)
        if not stored or self._output.latents(self.run).layout.model != self._model.fingerprint:
            raise DropvaeError(
                f"the latents of {self.run} no longer match the explorer's model; "
                "bring the study up to date, and open the explorer again"
            )
        self._times = list((dict(self._times) | {self.run: [s.time_s for s in stored]}).items())
        new = min(stored, key=lambda s: abs(s.time_s - self.time_s))
        old = self._snapshot and self._snapshot.stored
        places = [s and (s.store, s.slot, s.cells.slot, s.time_s, s.digest) for s in (old, new)]
        if self._snapshot is None or places[0] != places[1]:
            self._snapshot, self._selection, self._drawn = Snapshot(new, self._model), None, {}
        return self._snapshot

    def _finished(self) -> Selection:
        snapshot = self._open()
        selection = self._selection or Selection(snapshot, self.region)
        while step := _next_step(snapshot, selection):
            step()
        return selection

    def _pictures(self, snapshot: Snapshot, selection: Selection | None) -> dict[str, str]:
        """The pictures that are up to date, after drawing at most one: the selection goes first.

        Drawing takes as long as reading, so a picture is drawn once early and once when complete.
        """
        wanted = {}
        if selection:
            wanted["selected"] = selection.volume, snapshot.loaded and not selection.behind
        if snapshot.loaded or not selection:
            wanted["all"] = snapshot.volume, snapshot.loaded
        keys = {name: (self._seen_from, *content) for name, content in wanted.items()}
        self._drawn = {key: url for key, url in self._drawn.items() if key in keys.values()}
        for key in [key for key in keys.values() if key not in self._drawn][:1]:
            image = key[1].view(camera=self._seen_from, pixels=PIXELS)
            self._drawn[key] = _data_url(image, "webp", quality=90, method=0)
        return {name: self._drawn[key] for name, key in keys.items() if key in self._drawn}

    def _describe_selection(self, selection: Selection | None) -> dict[str, Any]:
        if selection is None:
            return {"words": "Drag over latent space to select cells."}
        words = f"{selection.cells:,} cells selected"
        mean, bins = selection.mean_spectrum, self._model.bins
        if _next_step(selection.snapshot, selection):
            words += f" and {selection.averaged:,} averaged so far"
        elif selection.cells:
            words += (
                f": mean diameter {mean_diameter_um(mean, bins):.0f} µm, "
                f"{rain_fraction(mean, bins):.0%} rain"
            )
        curves = [["mean spectrum", mean.tolist()]] if selection.averaged else []
        return {"words": words, "curves": curves}

    def _describe_cell(self, snapshot: Snapshot, projection: Projection) -> dict[str, Any]:
        grid = snapshot.volume.grid
        if self.cell is None:
            return {"words": "Drag the cloud field to turn it. Click a cell for its spectrum."}
        if not np.less(self.cell, grid.shape).all():
            return {"words": f"Cell {self.cell} is outside this run's domain."}
        place_m = np.array([axis[i] for axis, i in zip(grid.axes, self.cell, strict=True)])
        words = "x, y, z = {:g}, {:g}, {:g} m: ".format(*place_m)
        marker = {"screen": projection.to_screen(place_m)[:2].tolist()}
        if (found := snapshot.cell(self.cell)) is None:
            return marker | {"words": words + "clear air"}
        spectrum, mass = found
        latent = self._model.encode(spectrum)
        decoded = self._model.decode(latent)
        return marker | {
            "words": words
            + f"{mass * 1000:.3g} g/kg, error {np.square(spectrum - decoded).sum():.2g}",
            "latent": latent.clip(*latent_limits(self._model).T).tolist(),
            "curves": [["simulated", spectrum.tolist()], ["reconstructed", decoded.tolist()]],
        }


def _next_step(snapshot: Snapshot, selection: Selection | None) -> Callable[[], None] | None:
    if selection and selection.cells and not selection.averaged:
        return selection.average_more  # so that the first answer has a mean to show
    if selection and selection.behind:
        return selection.select_block
    if not snapshot.loaded:
        return snapshot.load_block
    return selection.average_more if selection and selection.averaged < selection.cells else None


def _on_axis(low: float, high: float, *, limits: np.ndarray) -> tuple[float, float]:
    """Bounds that JSON can hold: it has no infinity, and no cell lies beyond the axis."""
    if not low <= high:
        raise ValueError
    return float(max(low, limits[0])), float(min(high, limits[1]))


def _axis(low: float, high: float) -> dict[str, Any]:
    ticks = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high)
    return {"limits": [low, high], "ticks": [f"{t + 0:g}" for t in ticks if low <= t <= high]}


def _layout(projection: Projection) -> dict[str, Any]:
    """The box, and the room that it needs at any azimuth, so that a turn does not zoom."""
    frame = frame_of(projection)
    x, y, z = np.diff(projection.box_m)[:, 0] * [1, 1, projection.exaggeration]
    _, (_, _, cos_e), (_, _, sin_e) = abs(projection.basis)
    return {
        "size": projection.size_m.tolist(),
        "room": [np.hypot(x, y), np.hypot(x, y) * sin_e + z * cos_e],
        "walls": frame.walls.tolist(),
        "lines": frame.lines.tolist(),
        "rulers": [{k: np.array(v).tolist() for k, v in asdict(r).items()} for r in frame.rulers],
    }


def _data_url(rgba: np.ndarray, kind: str, **options: int) -> str:
    Image.fromarray(rgba).save(file := io.BytesIO(), kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
