"""Reduce each snapshot, on a worker, to a small file under ``summaries/``, and read those files."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from dropvae.analysis.cells import Cells
from dropvae.analysis.sample import Sample
from dropvae.analysis.summary import NUMBER, Summary, summarise
from dropvae.cluster.pool import Pool
from dropvae.files import digest, write_bytes
from dropvae.model.colours import ColourScale
from dropvae.model.saved import Model
from dropvae.plots.views import Views
from dropvae.plots.volume import Volume
from dropvae.progress import progress
from dropvae.stages.pieces import held_out
from dropvae.store.cells import CHUNK_CELLS
from dropvae.store.latents import EncodedSnapshot
from dropvae.store.output import Output

FORMAT = 1  # part of each file's name: raise it when what a summary holds changes
FOLDER = "summaries"
PIECE_CHUNKS = 32
_SAMPLE_ARRAYS = ("latent", "spectrum", "mass", "index", "weight")


@dataclass(frozen=True)
class Reduced:
    """A snapshot's summary file, which is read afresh on each call."""

    snapshot: EncodedSnapshot
    path: Path
    held_out_from: Mapping[int, int]  # for some blocks, the first row that training never saw

    @property
    def time_s(self) -> float:
        return self.snapshot.time_s

    def summary(self) -> Summary:
        """Its sample has the further column ``held_out``."""
        sample = self._group("sample")
        columns = self._group("columns")
        starts = np.cumsum([0, *self.snapshot.cells.record.counts])
        number, held = columns[NUMBER], np.zeros(len(columns[NUMBER]), bool)
        for block, row in self.held_out_from.items():
            held |= (number >= starts[block] + row) & (number < starts[block + 1])
        return Summary(
            self.time_s,
            self.snapshot.cells.layout.grid,
            self._group("counts")["hues"],
            self._group("sums"),
            Sample(**sample, columns=columns | {"held_out": held}),
        )

    def views(self) -> Views:
        png = {kind: data.tobytes() for kind, data in self._group("png").items()}
        slice_y_m = float(self._group("slice")["y_m"][0])
        return Views(self.time_s, self.snapshot.cells.layout.grid, slice_y_m, png)

    def is_whole(self) -> bool:
        try:
            return bool(self._group("slice"))
        except (OSError, safetensors.SafetensorError):
            return False

    def _group(self, group: str) -> dict[str, np.ndarray]:
        with safetensors.safe_open(self.path, "numpy") as file:
            keys = [key for key in list(file.keys()) if key.startswith(f"{group}/")]
            return {key.partition("/")[2]: file.get_tensor(key) for key in keys}


def _pieces(snapshot: EncodedSnapshot) -> Iterator[tuple[Cells, np.ndarray]]:
    """Cells and their latents in parts of blocks: an overcast block's spectra are 256 MB."""
    stored, names = snapshot.cells, snapshot.cells.record.variables
    # An empty piece first, so that a clear snapshot's summary is like any other.
    none = np.empty((0, 3), np.float32)
    spectrum = np.empty((0, len(stored.layout.bins)), np.float32)
    yield Cells(spectrum, none[:, 0], none.astype(np.int32), dict.fromkeys(names, none[:, 0])), none
    for block, index, latent in snapshot.blocks():
        scalars, chunks = stored.scalars(block, ("mass", *names)), range(stored.chunks(block))
        for first in chunks[::PIECE_CHUNKS]:
            spectra = stored.spectra(block, chunks[first : first + PIECE_CHUNKS])
            rows = slice(first * CHUNK_CELLS, (first + PIECE_CHUNKS) * CHUNK_CELLS)
            mass, *carried = scalars[:, rows]
            named = dict(zip(names, carried, strict=True))
            yield Cells(np.concatenate(list(spectra)), mass, index[rows], named), latent[rows]


def reduce_snapshot(snapshot: EncodedSnapshot, colours: ColourScale, path: Path) -> None:
    grid, bins = snapshot.cells.layout.grid, snapshot.cells.layout.bins
    volume = Volume(grid)

    def blocks() -> Iterator[tuple[Cells, np.ndarray, np.ndarray]]:
        for cells, latent in _pieces(snapshot):
            rgb = colours.rgb(latent)
            volume.add(cells.index, rgb)
            yield cells, latent, rgb

    summary = summarise(blocks(), snapshot.time_s, grid, bins)
    views = Views.of(volume, snapshot.time_s, summary.rainiest_y_m(bins))
    groups = {
        "counts": {"hues": summary.hues.astype(np.uint32)},
        "sums": summary.sums,
        "sample": {name: getattr(summary.sample, name) for name in _SAMPLE_ARRAYS},
        "columns": summary.sample.columns,
        "png": {kind: np.frombuffer(data, np.uint8) for kind, data in views.png.items()},
        "slice": {"y_m": np.array([views.slice_y_m])},
    }
    arrays = {
        f"{group}/{name}": np.ascontiguousarray(array)
        for group, members in groups.items()
        for name, array in members.items()
    }
    write_bytes(path, safetensors.numpy.save(arrays, {"dropvae": json.dumps({"format": FORMAT})}))


def reduce_runs(
    output: Output, runs: Sequence[str], model: Model, pool: Pool
) -> dict[str, list[Reduced]]:
    """Each run's summaries in time order. Only those that are missing are computed."""
    held: dict[tuple[str, float], dict[int, int]] = {}
    for (run, time_s, block), row in held_out(output).items():
        held.setdefault((run, time_s), {})[block] = row

    def reduced(run: str, snapshot: EncodedSnapshot) -> Reduced:
        layout = snapshot.cells.layout
        place = [axis.tolist() for axis in layout.grid.axes], layout.blocks.columns
        key = digest(FORMAT, snapshot.time_s, snapshot.digest, place, model.fingerprint)
        path = output.root / FOLDER / f"{key}.safetensors"
        return Reduced(snapshot, path, held.get((run, snapshot.time_s), {}))

    found = {run: [reduced(run, snapshot) for snapshot in output.encoded(run)] for run in runs}
    missing = {r.path: r.snapshot for run in found.values() for r in run if not r.is_whole()}
    if missing:
        tasks = [(snapshot, model.colour_scale, path) for path, snapshot in missing.items()]
        with progress("reduce", len(tasks), "snapshots") as advance:
            for _ in pool.map("reduce", reduce_snapshot, tasks):
                advance(1)
    return found


def remove_stale(output: Output, runs: Mapping[str, Sequence[Reduced]]) -> None:
    """Delete the summaries of other models, and of snapshots that are no longer in the study."""
    wanted = {reduced.path for run in runs.values() for reduced in run}
    for path in set((output.root / FOLDER).glob(f"{'[0-9a-f]' * 16}.safetensors")) - wanted:
        path.unlink()
