"""A study: some runs, one model, one output folder. The command line is a thin layer over this."""

import errno
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from dropvae.cluster.pool import Pool
from dropvae.config import STAGES, Config
from dropvae.errors import ConfigError, DropvaeError, InputError, SnapshotsFailed
from dropvae.files import read_json
from dropvae.model.launch import find_launch
from dropvae.model.saved import Model, load_model
from dropvae.progress import counted, log, show_log
from dropvae.settings import load_settings
from dropvae.stages.backlog import Backlog, Run, find_backlog
from dropvae.stages.encode import encode
from dropvae.stages.ingest import Ingest
from dropvae.stages.pieces import current_cells
from dropvae.stages.problems import Problem, load_problems, save_problems
from dropvae.stages.render_record import begin_render, note_render, why_render
from dropvae.stages.sweep import BETAS, LATENTS, sweep
from dropvae.stages.train import Training
from dropvae.status import Status, find_status
from dropvae.store.claim import check_folder, claim
from dropvae.store.latents import EncodedSnapshot
from dropvae.store.output import Output

if TYPE_CHECKING:
    import xarray as xr
    from distributed import Client

    from dropvae.analysis.findings import Findings
    from dropvae.explorer.widget import Explorer
    from dropvae.plots.volume import Volume

KIND = "LES"


class Study:
    """Brings an output folder up to date with its runs, and opens what is in it.

    Parameters
    ----------
    config
        A TOML file, or a mapping with the same tables. In a mapping, a run may also be an xarray
        Dataset with a ``diameter`` coordinate, or the result of `dropvae.from_xarray`.
    overrides
        Settings such as ``"train.seed=1"``, which win over the config.
    """

    def __init__(
        self, config: str | os.PathLike[str] | Mapping[str, Any], overrides: Iterable[str] = ()
    ) -> None:
        show_log()
        in_memory: dict[str, Run] = {}
        if isinstance(config, Mapping) and isinstance(config.get("runs"), Mapping):
            in_memory = {n: run for n, v in config["runs"].items() if (run := _in_memory(n, v))}
            runs = {n: "xarray://" if n in in_memory else v for n, v in config["runs"].items()}
            config = {**config, "runs": runs}
        overrides = [overrides] if isinstance(overrides, str) else overrides
        self.config = load_settings(Config, config, overrides)
        self.output = Output(self.config.output)
        self._runs = [in_memory.get(n) or Run(n, places) for n, places in self.config.runs.items()]

    @property
    def runs(self) -> list[str]:
        return list(self.config.runs)

    def run(
        self, client: "Client | None" = None, *, start: str = "rechunk", stop: str = "render"
    ) -> Self:
        """Do the stale work of the stages from ``start`` to ``stop``.

        Without a client, a cluster is started if there is work for one. Raises SnapshotsFailed
        at the end if some snapshots were bad; all others have been processed by then.
        """
        if not {start, stop} <= set(STAGES) or STAGES.index(start) > STAGES.index(stop):
            raise ConfigError(f"cannot run from {start} to {stop}; the order is {STAGES}")
        stages = STAGES[STAGES.index(start) : STAGES.index(stop) + 1]
        launch = find_launch(os.environ) if stages == ("train",) else None
        if launch and launch.index:
            with Pool(self.config.cluster, client) as pool:
                self._train(pool, together=True, writer=False)
            return self
        failures: list[Problem] = []
        with self._writing(client) as pool:
            if start in ("rechunk", "extract"):
                failures = self._ingest(pool, extract="extract" in stages)
                if not failures and not any(self.output.cells(run).records for run in self.runs):
                    return self  # the simulations have yet to finish a snapshot
            else:
                self._require_extracted()
            try:
                if "train" in stages:
                    self._train(pool, together=launch is not None)
                if "encode" in stages:
                    encode(self.output, self._training().study, self.model, pool)
                if "render" in stages:
                    self._render(pool)
            except InputError as error:
                if not failures:
                    raise
                raise InputError("\n".join(map(str, [error, *failures[:10]]))) from None
        if failures:
            listed = [f"  {failure}" for failure in failures[:10]] + ["  ..."] * (
                len(failures) > 10
            )
            heading = f"{counted(len(failures), 'input')} failed; everything else is up to date:"
            raise SnapshotsFailed("\n".join([heading, *listed]))
        return self

    def rechunk(self, client: "Client | None" = None) -> Self:
        """Bring the dense copies in ``fields/`` up to date."""
        return self.run(client, stop="rechunk")

    def extract(self, client: "Client | None" = None) -> Self:
        """Bring everything up to the cloudy cells up to date."""
        return self.run(client, stop="extract")

    def train(self, client: "Client | None" = None) -> Self:
        """Bring everything up to the model up to date."""
        return self.run(client, stop="train")

    def encode(self, client: "Client | None" = None) -> Self:
        """Bring everything up to the latents up to date."""
        return self.run(client, stop="encode")

    def render(self, client: "Client | None" = None) -> Self:
        """Bring everything, figures and report included, up to date."""
        return self.run(client)

    def sweep(
        self,
        latents: Sequence[int] = LATENTS,
        betas: Sequence[float] = BETAS,
        client: "Client | None" = None,
    ) -> list[dict[str, Any]]:
        """Train a model for each latent size and β, to see whether three dimensions are enough."""
        self.extract(client)
        with self._writing(client) as pool:
            return sweep(self._training(), latents, betas, pool)

    def status(self) -> Status:
        """What is done, stale or waiting, and why."""
        check_folder(self.output.root, KIND)
        return find_status(self.config, self._backlogs(), self._training())

    @property
    def model(self) -> Model:
        return load_model(self.output.model)

    @property
    def summary(self) -> dict[str, Any]:
        """The numbers in ``summary.json``."""
        path = self.output.root / "summary.json"
        if not path.exists():
            raise DropvaeError(f"{path} has not been written yet; run the study first")
        return read_json(path)

    def fields(self, run: str) -> "xr.Dataset":
        """Every cell, lazily: ``dsd`` (time, bin, x, y, z) and the variables kept with it."""
        from dropvae.store.lazy import open_fields

        return open_fields(self.output.fields(self._known(run)))

    def cells(self, run: str) -> "xr.Dataset":
        """The cloudy cells of all times along one dimension, lazily."""
        from dropvae.store.lazy import open_cells

        return open_cells(self.output.cells(self._known(run)))

    def latents(self, run: str) -> "xr.Dataset":
        """``latent`` and ``rgb`` (time, x, y, z, component), lazily; NaN in clear air."""
        from dropvae.store.lazy import open_store

        return open_store(self.output.latents(self._known(run)))

    def findings(self, client: "Client | None" = None) -> "Findings":
        """The pathway, onsets and summaries that the figures are drawn from."""
        from dropvae.stages.render import load_findings

        with Pool(self.config.cluster, client) as pool:
            return load_findings(self.output, self._encoded_runs(), self.config.render, pool)

    def explore(self) -> "Explorer":
        """Linked views of the cloud field, latent space and spectra, for Jupyter."""
        from dropvae.explorer import explore

        return explore(self.output, self._encoded_runs())

    def volume(self, run: str, time_s: float) -> "Volume":
        """One snapshot's colours, to be viewed from any side."""
        from dropvae.plots.volume import Volume

        snapshot, model = self._snapshot(run, time_s), self.model
        volume = Volume(snapshot.cells.layout.grid)
        for _, index, latent in snapshot.blocks():
            volume.add(index, model.rgb(latent))
        return volume

    def export(self, run: str, time_s: float, path: str | os.PathLike[str]) -> None:
        """Write one snapshot's cloudy cells to a ``.vtu`` file for ParaView."""
        from dropvae.store.paraview import write_snapshot

        snapshot, model = self._snapshot(run, time_s), self.model
        cells, names = snapshot.cells, snapshot.cells.record.variables

        def blocks() -> Iterator[tuple[Any, Any, dict[str, Any]]]:
            for block, index, latent in snapshot.blocks():
                mass, *carried = cells.scalars(block, ("mass", *names))
                values = {"latent": latent, "mass_kg_kg": mass}
                yield index, model.rgb(latent), values | dict(zip(names, carried, strict=True))

        write_snapshot(Path(path), cells.layout.grid, blocks(), time_s=snapshot.time_s)

    def __repr__(self) -> str:
        return f"<Study of {', '.join(self.runs)} in {self.output.root}>"

    def _repr_html_(self) -> str:
        return self.status()._repr_html_()

    @contextmanager
    def _writing(self, client: "Client | None") -> Iterator[Pool]:
        try:
            with claim(self.output.root, KIND):
                self._recover()
                try:
                    with Pool(self.config.cluster, client) as pool:
                        yield pool
                finally:
                    with suppress(OSError):  # a full disk: the next run recovers
                        self._recover()
        except OSError as error:
            full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            advice = ". Finished snapshots are kept: free some disk and run again" if full else ""
            place = error.filename or self.output.root
            raise DropvaeError(f"{place}: {error.strerror or error}{advice}") from error

    def _recover(self) -> None:
        for run in self.runs:
            for store in self.output.stores(run):
                store.recover()

    def _backlogs(self) -> list[Backlog]:
        cells, dense = self.config.cells, self.config.fields.dense
        return [find_backlog(self.output, run, cells, dense=dense) for run in self._runs]

    def _training(self) -> Training:
        config, threshold = self.config, self.config.cells.threshold
        cells = current_cells(self.output, self.runs, threshold)
        return Training(self.output, cells, threshold, config.train, config.model)

    def _ingest(self, pool: Pool, *, extract: bool) -> list[Problem]:
        """Returns the failures."""
        backlogs = [b if extract else b.up_to_rechunk() for b in self._backlogs()]
        if refusals := [f"{b.run}: {b.refusal}" for b in backlogs if b.refusal]:
            raise InputError("\n".join(refusals))
        ingest = Ingest(self.output, self.config.fields, self.config.cells, pool)
        ingest.problems += [Problem(b.run, b.error) for b in backlogs if b.error]
        ingest.run(backlogs)
        told = load_problems(self.output)
        for problem in ingest.problems:
            if problem.waiting and problem not in told:
                log.info(str(problem))
        save_problems(self.output, ingest.problems)
        return [problem for problem in ingest.problems if not problem.waiting]

    def _require_extracted(self) -> None:
        """Later stages leave out cells of another threshold, which is right only if they failed."""
        failed = {(problem.run, problem.time_s) for problem in load_problems(self.output)}
        for run in self.runs:
            for record in self.output.cells(run).records:
                stale = record.threshold != self.config.cells.threshold
                if stale and (run, record.time_s) not in failed:
                    raise DropvaeError(f"{run}: cells.threshold changed; extract first")

    def _train(self, pool: Pool, *, together: bool, writer: bool = True) -> None:
        if together:
            from dropvae.model.hosts import join_hosts

            join_hosts()  # a barrier too: the others read nothing until the first has the lock
        self._training().run(pool, writer=writer)

    def _render(self, pool: Pool) -> None:
        if why_render(self.output, self.runs, self.config.render):
            from dropvae.stages.render import render

            begin_render(self.output)
            self._encoded_runs()
            paths = render(self.output, self.runs, self.config.render, pool)
            note_render(self.output, self.runs, self.config.render, paths)
            log.info(f"render: pictures are in {self.output.root / 'figures'}")

    def _known(self, run: str) -> str:
        if run not in self.runs:
            raise ConfigError(f"there is no run {run!r}; the runs are {', '.join(self.runs)}")
        return run

    def _encoded_runs(self) -> list[str]:
        """The runs that have latents, which must be those of the present model."""
        runs, model = [run for run in self.runs if self.output.encoded(run)], self.model.fingerprint
        if not runs or any(self.output.latents(run).layout.model != model for run in runs):
            raise DropvaeError(f"{self.output.root}: the latents are stale; encode first")
        return runs

    def _snapshot(self, run: str, time_s: float) -> EncodedSnapshot:
        encoded = self.output.encoded(run) if self._known(run) in self._encoded_runs() else []
        for snapshot in encoded:
            if abs(snapshot.time_s - time_s) < 0.5:
                return snapshot
        times = ", ".join(f"{snapshot.time_s:g}" for snapshot in encoded)
        raise InputError(f"run {run} has no latents at {time_s:g} s; it has them at {times} s")


def _in_memory(name: str, source: Any) -> Run | None:
    if isinstance(source, Run):
        return Run(name, snapshots=source.snapshots)
    return Run(name, snapshots=from_xarray(source).snapshots) if hasattr(source, "dims") else None


def from_xarray(
    dataset: "xr.Dataset", diameter_um: Sequence[float] | None = None, variable: str | None = None
) -> Run:
    """A run, for a config's ``runs``, from a Dataset that has a bin dimension.

    ``diameter_um`` gives each bin's diameter, and ``variable`` names the mixing ratios (kg/kg)
    if several variables have that dimension.
    """
    from dropvae.sources.dataset import dataset_snapshots

    return Run("", snapshots=dataset_snapshots(dataset, diameter_um, variable))
