"""What a study's summaries say: the pathway, each run's onset, and how the runs compare."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
import xarray as xr

from dropvae.analysis import onset
from dropvae.analysis.evolution import evolution
from dropvae.analysis.pathway import Pathway, find_pathway, separation
from dropvae.analysis.sample import Sample
from dropvae.analysis.summary import Summary
from dropvae.bins import Bins

POOL_CELLS = 150_000
# A run's summaries in time order, each read only when it is needed.
Run = Sequence[Callable[[], Summary]]


@dataclass(frozen=True)
class RunFindings:
    series: xr.Dataset  # see `evolution`; with a pathway also arrival_time(progress)
    pathway: Pathway | None  # traced from this run's cells alone
    threshold: float

    def crossing_s(self, share: str, threshold: float) -> float | None:
        """When one of the series' shares first reaches a threshold."""
        if share not in self.series:
            return None
        return onset.onset_s(self.series["time"].values, self.series[share].values, threshold)

    @property
    def onset_s(self) -> float | None:
        return self.crossing_s("rain_stage_share", self.threshold)

    @property
    def rain_water_onset_s(self) -> float | None:
        """The physical check, which uses neither the model nor the pathway."""
        return self.crossing_s("rain_water_share", self.threshold)

    @property
    def rains_from_the_start(self) -> bool:
        """Whether the true onset may lie before the first snapshot."""
        return self.onset_s == float(self.series["time"][0])


@dataclass(frozen=True)
class Comparison:
    """How the second run differs from the first. None where either has too little rain."""

    first: str
    second: str
    onset_lag_s: float | None
    lag_s: float | None
    pace: float | None
    separation: float | None  # between their own pathways, in latent units
    separation_share: float | None  # of the joint pathway's length


@dataclass(frozen=True)
class Findings:
    runs: dict[str, RunFindings]
    cells: Sample  # of all runs, with the further columns run (a position in runs), time_s, height
    pathway: Pathway | None
    comparisons: list[Comparison]

    @cached_property
    def progress(self) -> np.ndarray:
        """Of each of ``cells``; NaN without a pathway."""
        if not self.pathway:
            return np.full(len(self.cells), np.nan)
        return self.pathway.progress(self.cells.latent)


def find(runs: Mapping[str, Run], bins: Bins, threshold: float) -> Findings:
    """Go through the runs' summaries, holding a few at a time."""
    cells = pool(list(runs.values()))
    pathway = find_pathway(cells, bins)
    found = {}
    for number, (name, run) in enumerate(runs.items()):
        series = evolution((read() for read in run), pathway)
        if pathway:
            times = onset.arrivals_s(series["time"].values, series.share_beyond.values, threshold)
            meaning = "when the onset threshold's share of cloudy cells first passes this progress"
            series["arrival_time"] = ("progress", times, {"units": "s", "long_name": meaning})
        own = find_pathway(cells[cells.columns["run"] == number], bins)
        found[name] = RunFindings(series, own, threshold)
    pairs = [_compare(a, b, found, pathway) for a, b in combinations(found, 2)] if pathway else []
    return Findings(found, cells, pathway, pairs)


def pool(runs: Sequence[Run], size: int = POOL_CELLS) -> Sample:
    """About ``size`` cells: an equal share of every snapshot's sample."""
    share = size / max(sum(len(read().sample) for run in runs for read in run), 1)
    rng, parts = np.random.default_rng(0), []
    for number, run in enumerate(runs):
        for summary in (read() for read in run):
            part = summary.sample.thinned(int(np.ceil(share * len(summary.sample))), rng)
            labels = {
                "run": np.full(len(part), number, np.int32),
                "time_s": np.full(len(part), summary.time_s),
                "height": summary.grid.z_m[part.index[:, 2]].astype(np.float32),
            }
            parts.append(replace(part, columns=part.columns | labels))
    return Sample.join(parts)


def _compare(
    first: str, second: str, runs: Mapping[str, RunFindings], joint: Pathway
) -> Comparison:
    a, b = runs[first], runs[second]
    lag_s, pace = onset.lag_and_pace(*(run.series.arrival_time.values for run in (a, b)))
    apart = separation(a.pathway, b.pathway, joint) if a.pathway and b.pathway else None
    return Comparison(
        first,
        second,
        onset_lag_s=None if a.onset_s is None or b.onset_s is None else b.onset_s - a.onset_s,
        lag_s=lag_s,
        pace=pace,
        separation=apart,
        separation_share=apart / joint.length if apart is not None and joint.length else None,
    )


def telling_times_s(runs: Sequence[RunFindings]) -> list[float]:
    """Up to three times: just before the first run rains, once the last does, and halfway."""
    cloudy = np.unique(np.concatenate([r.series.time[r.series.cloudy_cells > 0] for r in runs]))
    onsets = [run.onset_s for run in runs if run.onset_s is not None]
    end = len(cloudy) - 1
    first = max(int(np.searchsorted(cloudy, min(onsets))) - 1, 0) if onsets else end // 4
    last = int(np.searchsorted(cloudy, max(onsets))) if len(onsets) == len(runs) else end
    if last - first < 2:
        first, last = max(min(first, end - 2), 0), end
    return cloudy[sorted({first, (first + last) // 2, min(last, end)})].tolist()
