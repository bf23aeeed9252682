"""Train: keep the study's model, or replace it when settings or new data call for that."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from dropvae.bins import Bins
from dropvae.cluster.pool import Pool
from dropvae.errors import InputError
from dropvae.files import digest, read_json, write_json
from dropvae.model.feed import sample_cells
from dropvae.model.saved import MODEL_FILE, Model, load_model
from dropvae.model.settings import TrainSettings
from dropvae.progress import counted, log
from dropvae.stages.pieces import Rows, StoredPieces, Study, split
from dropvae.stages.settings import ModelSettings
from dropvae.store.cells import SnapshotCells
from dropvae.store.output import Output

ENOUGH_CELLS = 30  # the error of a snapshot with fewer says more about chance than about the model


@dataclass
class Training:
    output: Output
    study: Study
    threshold: float
    settings: TrainSettings
    choice: ModelSettings

    @cached_property
    def model(self) -> Model | None:
        return load_model(self.output.model) if (self.output.model / MODEL_FILE).exists() else None

    @cached_property
    def _record(self) -> dict[str, Any]:
        """How the present model came about; empty if that is not known."""
        path = self.output.state / "train.json"
        record = read_json(path) if path.exists() else {}
        return record if self.model and record.get("model") == self.model.fingerprint else {}

    @property
    def _depends_on(self) -> dict[str, Any]:
        named = {f"train.{key}": value for key, value in self.settings.identity().items()}
        return named | {"cells.threshold": self.threshold}

    def why_replace(self) -> str:
        """Why there has to be another model, whatever new snapshots look like."""
        if self.choice.path:
            same = self.model and self.model.fingerprint == load_model(self.choice.path).fingerprint
            return "" if same else f"the model in {self.choice.path} is to be used"
        if self.model is None:
            return "there is no model yet"
        if self.choice.pin:
            return ""
        if not self._record.get("settings"):
            return "the model was not trained for this study"
        was, now = self._record["settings"], self._depends_on
        changed = [key for key in was if key in now and was[key] != now[key]]
        return f"{', '.join(changed)} changed" if changed else ""

    def unchecked(self) -> list[tuple[str, SnapshotCells]]:
        """The cloudy snapshots that the model has neither seen nor been tried on."""
        checked = set(self._record.get("checked", ()))
        return [(run, s) for run, s in self._cloudy() if s.record.digest not in checked]

    def run(self, pool: Pool, *, writer: bool = True) -> None:
        """Of several processes that train together, only the writer touches the output."""
        bins = common_bins(self.study, self.threshold)
        why = self.why_replace()
        if why and self.choice.path:
            model = load_model(self.choice.path)
            model.check_bins(bins, f"run {self._cloudy()[0][0]}")
            log.info(f"train: {why}")
            if writer:
                self._save(model)
            self.model, self._record, why = model, {}, ""
        if not why and self.model and self.unchecked():
            self.model.check_bins(bins, f"run {self.unchecked()[0][0]}")
            misfits = self._misfits(self.model, pool)
            if not misfits:
                log.info(f"train: the model fits {counted(len(self.unchecked()), 'new snapshot')}")
            elif self._pinned:
                log.warning(f"train: {next(iter(misfits.values()))}; the model is pinned and stays")
            self._record = self._record | {"misfits": misfits | self._record.get("misfits", {})}
            self._note(self.model, self._record, writer)
        if why := why or self.misfit_unpinned():
            self._train(why, bins, pool, writer)

    @property
    def _pinned(self) -> bool:
        return bool(self.choice.pin or self.choice.path)

    def misfit_unpinned(self) -> str:
        """A snapshot of the study on which the model was tried and failed, unless it is pinned."""
        present = {snapshot.record.digest for _, snapshot in self._cloudy()}
        misfits = [
            why for cells, why in self._record.get("misfits", {}).items() if cells in present
        ]
        return misfits[0] if misfits and not self._pinned else ""

    def _cloudy(self) -> list[tuple[str, SnapshotCells]]:
        return [(run, s) for run in sorted(self.study) for s in self.study[run] if s.cloudy_blocks]

    def _misfits(self, model: Model, pool: Pool) -> dict[str, str]:
        """By their cells' digest, the new snapshots that reconstruct clearly worse."""
        misfits = {}
        for run, snapshot in self.unchecked():
            record = snapshot.record
            if record.cloudy_cells < ENOUGH_CELLS:
                continue
            rows = [Rows(snapshot, b, 0, record.counts[b]) for b in snapshot.cloudy_blocks]
            cells = sample_cells(StoredPieces(rows, pool), len(model.bins), cells=8192, reads=32)
            error = model.errors(cells).mean()
            if not error <= self.choice.tolerance * model.validation_error:
                misfits[record.digest] = (
                    f"run {run} at {record.time_s:g} s reconstructs with error {error:.2g}, "
                    f"against {model.validation_error:.2g} on the model's validation data"
                )
        return misfits

    def _train(self, why: str, bins: Bins, pool: Pool, writer: bool) -> None:
        training, validation, firsts = split(self.study)
        cells = counted(sum(rows.stop - rows.start for rows in training), "cell")
        action = "retraining, and then re-encoding," if self.model else "training"
        log.info(f"train: {why}; {action} on {cells}")
        from dropvae.model.hosts import find_platform
        from dropvae.model.vae import train_vae

        platform = find_platform(self.settings.device)
        checkpoint = self.output.model / "checkpoint.safetensors"
        self.output.model.mkdir(exist_ok=True)
        model = train_vae(
            StoredPieces(training, pool, platform),
            StoredPieces(validation, pool),
            bins,
            self.settings,
            checkpoint=checkpoint,
            key=digest([snapshot.record.digest for _, snapshot in self._cloudy()]),
        )
        if writer:
            self._save(model)
            held_out = [[*key, first] for key, first in firsts.items()]
            self._note(model, {"settings": self._depends_on, "held_out": held_out}, writer)
            checkpoint.unlink(missing_ok=True)
        log.info(f"train: validation error {model.validation_error:.3g}")

    def _save(self, model: Model) -> None:
        """The model that it replaces is kept: published colours may come from it."""
        if self.model and self.model.fingerprint != model.fingerprint:
            folder = self.output.model / "earlier" / self.model.fingerprint
            self.model.save(folder)
            log.info(f"train: the earlier model is kept in {folder}")
        model.save(self.output.model)

    def _note(self, model: Model, record: Mapping[str, Any], writer: bool) -> None:
        checked = {*record.get("checked", ()), *(s.record.digest for _, s in self._cloudy())}
        news = {"model": model.fingerprint, "checked": sorted(checked)}
        if writer:
            write_json(self.output.state / "train.json", {"held_out": [], **record, **news})


def common_bins(study: Study, threshold: float) -> Bins:
    """The one bin grid of a study that has something to train on."""
    grids = {run: snapshots[0].layout.bins for run, snapshots in study.items() if snapshots}
    if not grids:
        raise InputError(f"no snapshot of {', '.join(study)} has been extracted yet")
    if not any(s.cloudy_blocks for snapshots in study.values() for s in snapshots):
        raise InputError(
            f"there is no cloudy cell in {', '.join(grids)}: nowhere do the summed bins exceed "
            f"cells.threshold = {threshold:g} kg/kg"
        )
    (first, bins), *others = grids.items()
    for run, other in others:
        if not bins.matches(other):
            raise InputError(
                f"one model takes one bin grid, but run {first} has {bins} and {run} has {other}"
            )
    return bins
