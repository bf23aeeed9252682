"""Which figures a study gets, and from which of its snapshots."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from PIL import Image

from dropvae.analysis.findings import Findings, telling_times_s
from dropvae.analysis.summary import Summary
from dropvae.cluster.pool import Pool
from dropvae.model.saved import Model
from dropvae.plots import clouds, composition, drivers, latent, quality, timing
from dropvae.plots.style import clock
from dropvae.plots.views import Views, encode
from dropvae.report.drawing import Drawing, bring_up_to_date, remove
from dropvae.report.page import Frame, Picture, Player
from dropvae.threads import threaded

MOST_FRAMES = 60  # of the film and of each run in the report, which holds four times that in all
MOST_RUNS = 8  # in figures that give each run its own panels
SCATTERED_CELLS = 25_000
# Pictures of the cloud field are pixels through and through, and get no vector file.
PICTURES = ("clouds", "clouds_progress", "sections")
PLOTS = (
    "latent_space",
    "pathway_spectra",
    "composition",
    "composition_progress",
    "colour_legend",
    "run_pathways",
    "onset",
    "time_height",
    "drivers_latent",
    "drivers_pathway",
    "mass_flux",
    "training",
)
T = TypeVar("T")


class Snapshot(Protocol):
    @property
    def time_s(self) -> float: ...

    def summary(self) -> Summary: ...

    def views(self) -> Views: ...


@dataclass(frozen=True)
class Gallery:
    findings: Findings
    runs: Mapping[str, Sequence[Snapshot]]
    model: Model

    @property
    def panelled(self) -> dict[str, Sequence[Snapshot]]:
        return dict(list(self.runs.items())[:MOST_RUNS])

    def draw(
        self,
        folder: Path,
        tables: Mapping[str, xr.Dataset],
        scores: Mapping[str, Any],
        times_s: Sequence[float] = (),
        formats: Sequence[str] = (),
        pool: Pool | None = None,
    ) -> dict[str, bytes]:
        """Save each figure that applies, remove the others' files, and return the PNGs by name."""
        times_s = times_s or telling_times_s(list(self.findings.runs.values()))
        drawings = [
            Drawing(folder / f"{name}.png", plot, arguments, formats if name in PLOTS else ())
            for name, plot, arguments in self._figures(times_s, tables, scores)
        ]
        for name in {*PICTURES, *PLOTS} - {drawing.path.stem for drawing in drawings}:
            remove(folder / f"{name}.png")
        bring_up_to_date(drawings, pool or Pool())
        return {drawing.path.stem: drawing.path.read_bytes() for drawing in drawings}

    def _figures(
        self, times_s: Sequence[float], tables: Mapping[str, xr.Dataset], scores: Mapping[str, Any]
    ) -> Iterator[tuple[str, Callable[..., Figure], tuple[Any, ...]]]:
        runs, pathway, model = self.findings.runs, self.findings.pathway, self.model
        chosen = {name: [_nearest(run, t) for t in times_s] for name, run in self.panelled.items()}
        views = {name: [s.views() for s in run] for name, run in chosen.items()}
        summaries = {name: [s.summary() for s in run] for name, run in chosen.items()}
        series = {name: runs[name].series for name in chosen}
        cells = self.findings.cells.thinned(SCATTERED_CELLS, np.random.default_rng(0))
        z, rgb = cells.latent, model.rgb(cells.latent)

        yield "clouds", clouds.plot_clouds, (views,)
        yield "sections", clouds.plot_sections, ({name: run[-1] for name, run in views.items()},)
        yield "latent_space", latent.plot_latent_space, (z, rgb, pathway)
        yield "colour_legend", latent.plot_colour_legend, (cells.spectrum, rgb, model.bins)
        yield "composition", composition.plot_composition, (summaries,)
        yield "onset", timing.plot_onset, (runs, pathway)
        yield "time_height", timing.plot_time_height, (series,)
        maps = tables["drivers_latent"]
        yield "drivers_latent", drivers.plot_drivers_in_latent_space, (maps, pathway)
        if with_flux := {name: s for name, s in series.items() if "liquid_flux" in s}:
            yield "mass_flux", drivers.plot_mass_flux, (with_flux,)
        if model.history.get("step"):
            methods = scores.get("held_out", scores["all"])
            baselines = {name: s["error"] for name, s in methods.items() if name != "vae"}
            yield "training", quality.plot_training, (model.history, baselines)
        if not pathway:
            return
        own = {name: run.pathway for name, run in runs.items()}
        along = tables["drivers_pathway"]
        yield "pathway_spectra", latent.plot_pathway_spectra, (pathway, model.rgb(pathway.latent))
        yield "run_pathways", latent.plot_run_pathways, (z, pathway, own)
        yield "clouds_progress", clouds.plot_clouds_by_progress, (views, pathway, z, rgb)
        yield "composition_progress", composition.plot_composition, (summaries, pathway)
        yield "drivers_pathway", drivers.plot_drivers_along_pathway, (along, pathway)

    def film(self) -> bytes:
        """A GIF in which each run shows its nearest snapshot, within the time that it covers."""
        runs = self.panelled.values()

        def at(run: Sequence[Snapshot], time_s: float) -> Views | None:
            covered = run[0].time_s <= time_s <= run[-1].time_s
            return _nearest(run, time_s).views() if covered else None

        times_s = _spaced(
            sorted({snapshot.time_s for run in runs for snapshot in run}), MOST_FRAMES
        )
        first = {name: run[0].views() for name, run in self.panelled.items()}
        return clouds.animation(first, ((t, [at(run, t) for run in runs]) for t in times_s))

    def player(self) -> Player:
        series, backdrop, grid = {}, None, None
        for name, run in self.runs.items():
            own = run[0].views().grid
            if backdrop is None or grid is None or not own.matches(grid):
                backdrop, grid = clouds.snapshot_backdrop(own), own
            shown = _spaced(run, min(MOST_FRAMES, 4 * MOST_FRAMES // len(self.runs)))
            series[name] = list(threaded(partial(_frame, name, backdrop), shown))
        return Player(series)


def _frame(run: str, backdrop: clouds.Backdrop, snapshot: Snapshot) -> Frame:
    views, shares = snapshot.views(), composition.composition_image(snapshot.summary())
    layers = (
        views.image("oblique"),
        views.image("top"),
        Image.fromarray(shares),
        views.image("side"),
    )
    image = encode(backdrop.frame(layers), "WEBP", quality=85, method=0)
    label = clock(snapshot.time_s)
    return Frame(snapshot.time_s, label, [Picture(image, f"{run}, {label}")])


def _nearest(run: Sequence[Snapshot], time_s: float) -> Snapshot:
    return min(run, key=lambda snapshot: abs(snapshot.time_s - time_s))


def _spaced(items: Sequence[T], most: int) -> list[T]:
    picks = np.linspace(0, len(items) - 1, min(len(items), most)).round().astype(int)
    return [items[k] for k in picks]
