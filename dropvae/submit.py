"""From a study to a chain of Slurm jobs for its stale stages."""

import json
import os
import shlex
import socket
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dropvae.cluster.chain import WORKER, Chain, Job, job_status
from dropvae.cluster.slurm import directives
from dropvae.errors import ConfigError, InputError, SnapshotsFailed
from dropvae.options import config_command
from dropvae.store.claim import mark_folder

if TYPE_CHECKING:
    from dropvae.cluster.slurm_settings import SlurmSettings
    from dropvae.config import Config
    from dropvae.status import Status

__all__ = ["COMMAND", "Submission", "job_status"]


class Submission:
    """The batch scripts that bring a config's output up to date. Making them writes nothing."""

    def __init__(self, path: str | os.PathLike[str], overrides: Sequence[str] = ()) -> None:
        from dropvae.study import Study

        study = Study(path, overrides)
        self._path, self._overrides = Path(path).expanduser().absolute(), overrides
        self._config: Config = study.config
        self._status: Status = study.status()
        self.chain = Chain(study.output.root)

    @property
    def scripts(self) -> dict[str, str]:
        """By step, in order; last, the start of the worker jobs' script if there are any."""
        from dropvae.model.saved import MODEL_FILE

        stages, model = self._status.stages, self._config.model
        if not self._status.stale:
            return {}
        scripts = {}
        if stages["rechunk"].stale or stages["extract"].stale or stages["extract"].failed:
            scripts["extract"] = self._dask_script("extract", "rechunk")
        # A given or pinned model is only tried on new snapshots, which needs no GPU.
        kept = model.path or (model.pin and (self.chain.root / "model" / MODEL_FILE).exists())
        if stages["train"].stale and not kept:
            scripts["train"] = self._training_script()
        if {"train", "encode", "render"}.intersection(self._status.stale):
            scripts["render"] = self._dask_script("render", "train" if kept else "encode")
        if self._config.slurm.nodes > 1:
            scripts[WORKER] = "\n".join(self._head(WORKER, self._config.slurm, [])) + "\n"
        return scripts

    def submit(self) -> list[Job]:
        """Returns the new jobs: none if nothing is stale or an earlier chain is still at work."""
        from dropvae.study import KIND

        status, scripts = self._status, self.scripts
        extract = status.stages["extract"]
        if not extract.stale and not any(run["cloudy_cells"] for run in status.runs.values()):
            raise InputError("\n".join(["there is no cloudy cell to train on", *extract.reasons]))
        if not scripts and extract.failed:
            heading = "nothing is stale, but these failed; `dropvae extract` tries them again:"
            raise SnapshotsFailed("\n  ".join([heading, *extract.failed[:10]]))
        if not scripts:
            return []
        mark_folder(self.chain.root, KIND)
        return self.chain.submit(scripts)

    def _dask_script(self, step: str, start: str) -> str:
        slurm, cluster = self._config.slurm, self._config.cluster
        settings = [
            f"cluster.workers={cluster.workers or slurm.cores}",
            f'cluster.login="{cluster.login or socket.gethostname()}"',
        ]
        if slurm.nodes > 1:
            script = json.dumps(str(self.chain.script(WORKER)), ensure_ascii=False)  # also TOML
            settings += [f"cluster.jobs={slurm.nodes - 1}", f"cluster.job_script={script}"]
        return self._script(step, slurm, [], self._command(step, start, settings))

    def _training_script(self) -> str:
        slurm, device = self._config.slurm.for_training(), self._config.train.device
        gpus = int(device != "cpu") if slurm.gpus is None else slurm.gpus
        if gpus and device == "cpu":
            raise ConfigError(f'slurm.gpus is {gpus}, but train.device is "cpu"')
        if not gpus and device == "gpu" and not any("gpu" in option for option in slurm.options):
            raise ConfigError('slurm.gpus is 0, but train.device is "gpu"')
        # One task a node, which sees all of that node's GPUs; pmap spreads the work over them.
        kind = f"gpu:{slurm.gpu_type}" if slurm.gpu_type else "gpu"
        options = [f"--gres={kind}:{gpus}"] if gpus else []
        # Some versions of srun do not take the cores from the job.
        srun = ["srun", f"--cpus-per-task={slurm.cores}", "--kill-on-bad-exit=0", "--wait=60"]
        command = self._command("train", "train", ["train.device=gpu"] if gpus else [])
        return self._script("train", slurm, options, [srun, *command])

    def _command(self, stop: str, start: str, settings: list[str]) -> list[list[str]]:
        """The words of a dropvae command, line by line."""
        first = [*self._python("dropvae"), stop, str(self._path), "--from", start]
        return [first, *(["--set", override] for override in [*self._overrides, *settings])]

    def _python(self, module: str) -> list[str]:
        # Without -P, a file beside the config could pass for a package.
        return [self._config.slurm.python or sys.executable, "-P", "-m", module]

    def _script(
        self, step: str, slurm: "SlurmSettings", options: list[str], command: list[list[str]]
    ) -> str:
        chained = [f"--signal=B:USR1@{slurm.warning_s}", "--kill-on-invalid-dep=yes"]
        supervisor = [*self._python("dropvae.cluster.supervise"), str(self.chain.root), step]
        lines = [
            *self._head(step, slurm, options + chained),
            "# The supervisor passes on the time-limit signal, and queues a job that continues.",
            "exec " + " \\\n    ".join(map(shlex.join, [supervisor, *command])),
        ]
        return "\n".join(lines) + "\n"

    def _head(self, step: str, slurm: "SlurmSettings", options: list[str]) -> list[str]:
        asked = {
            "job-name": self.chain.name(step),
            "output": self.chain.log_pattern(step),
            "open-mode": "append",
            "export": "ALL",
            "account": slurm.account,
            "partition": slurm.partition,
            "time": f"{slurm.time // 60:02}:{slurm.time % 60:02}:00",
            "nodes": slurm.nodes if step == "train" else 1,
            "ntasks-per-node": 1,
            "cpus-per-task": slurm.cores,
            "mem": slurm.memory,
        }
        given = [f"--{name}={value}" for name, value in asked.items() if value is not None]
        header = directives([*given, *options, *slurm.options])
        enter = shlex.join(["cd", str(self._path.parent)])
        return ["#!/bin/bash", *header, "", "set -e", enter, *slurm.setup]


@click.command("submit")
@config_command
@click.option("--dry-run", is_flag=True, help="Print the scripts, and do nothing else.")
@click.option("--quiet", is_flag=True, help="Say nothing unless jobs were queued; for schedules.")
def _submit(config: Path, overrides: tuple[str, ...], dry_run: bool, quiet: bool) -> None:
    """Queue the stale stages as a chain of Slurm jobs."""
    from dropvae.progress import log

    submission = Submission(config, overrides)
    if dry_run:
        click.echo("\n".join(submission.scripts.values()), nl=False)
        return
    jobs, chain = submission.submit(), submission.chain
    for job in jobs:
        log.info(f"{job.step}: queued job {job.id}; its log is {chain.log(job.step, job.id)}")
    if not jobs and not quiet:
        busy = "has jobs in the queue already; see `dropvae status`"
        log.info(f"{chain.root} {busy if submission.scripts else 'is up to date'}")


COMMAND = _submit
