"""The Slurm jobs of one output folder: queued once, in order, and on record in ``slurm/``."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from dropvae.cluster.slurm import Queued, SlurmError, sbatch, scancel, squeue, wait_for
from dropvae.errors import ConfigError, OutputBusy
from dropvae.files import digest, read_json, write_bytes, write_json
from dropvae.store.claim import FORMAT, check_format, claim

STEPS = ("extract", "train", "render")
WORKER = "worker"  # the jobs that a step submits for more Dask workers
PATIENCE_S = 60.0  # with another process that is changing the record


@dataclass(frozen=True)
class Job:
    id: str
    step: str
    stalls: int = 0  # the jobs of this step just before it that got nothing done
    state: str = ""  # empty until the job has said how it ended
    detail: str = ""


@dataclass(frozen=True)
class Chain:
    root: Path

    @property
    def folder(self) -> Path:
        return self.root / "slurm"

    def name(self, step: str) -> str:
        """By its name, the queue itself knows which output a job is for."""
        return f"dropvae-{step}-{digest(str(self.root.resolve()))[:8]}"

    def script(self, step: str) -> Path:
        return self.folder / f"{step}.sbatch"

    def log(self, step: str, job: str) -> Path:
        return self.folder / f"{step}-{job}.log"

    def log_pattern(self, step: str) -> str:
        if "\\" in str(self.folder):
            raise ConfigError(f"{self.root}: Slurm cannot write logs to a path with a backslash")
        return f"{str(self.folder).replace('%', '%%')}/{step}-%j.log"

    def queued(self, steps: Sequence[str] = STEPS, timeout_s: float = 120) -> list[Queued]:
        found = squeue(map(self.name, steps), timeout_s)
        return sorted(found, key=lambda job: int(job.id))

    def jobs(self) -> list[Job]:
        """The latest chain, in the order in which it runs."""
        path = self.folder / "jobs.json"
        if not path.exists():
            return []
        record = read_json(path)
        check_format(record["format"], path)
        return [Job(**job) for job in record["jobs"]]

    def submit(self, scripts: Mapping[str, str]) -> list[Job]:
        """Queue all steps or none. Returns no jobs if an earlier chain is still at work."""
        with self._held():
            if self.queued():
                return []
            self.cancel_workers()
            for step, script in scripts.items():
                write_bytes(self.script(step), os.fsencode(script))
            jobs: list[Job] = []
            try:
                for step in (step for step in STEPS if step in scripts):
                    after = [f"--dependency=afterok:{job.id}" for job in jobs[-1:]]
                    jobs.append(Job(self._sbatch(step, *after), step))
                self._save(jobs)
            except BaseException:
                scancel(job.id for job in jobs)
                raise
            return jobs

    def continue_job(self, job: Job, stalls: int, delay_s: int) -> Job:
        """Queue the job's step again, and make the next step wait for that instead."""
        with self._held():
            options = f"--dependency=afterany:{job.id}", f"--begin=now+{delay_s}"
            again = Job(self._sbatch(job.step, *options), job.step, stalls)
            self._save(sorted([*self.jobs(), again], key=lambda j: STEPS.index(j.step)))
            later = STEPS[STEPS.index(job.step) + 1 :]
            for successor in self.queued(later)[:1] if later else ():
                wait_for(successor.id, again.id)
            return again

    def find(self, job_id: str, step: str) -> Job:
        with self._held():  # the job may start before its chain is on record
            return next((job for job in self.jobs() if job.id == job_id), Job(job_id, step))

    def note_end(self, job: Job, state: str, detail: str) -> None:
        with self._held():
            ended = replace(job, state=state, detail=detail)
            self._save([ended if other.id == job.id else other for other in self.jobs()])

    def cancel_workers(self) -> None:
        scancel(job.id for job in self.queued([WORKER]))

    def _sbatch(self, step: str, *options: str) -> str:
        try:
            return sbatch(os.fsdecode(self.script(step).read_bytes()), *options)
        except SlurmError as error:
            raise SlurmError(
                f"Slurm refused {self.script(step)}; check the [slurm] table"
                f"{' (gpus = 0 trains without a GPU)' * (step == 'train')}\n{error}"
            ) from None

    def _save(self, jobs: list[Job]) -> None:
        write_json(self.folder / "jobs.json", {"format": FORMAT, "jobs": list(map(asdict, jobs))})

    @contextmanager
    def _held(self) -> Iterator[None]:
        deadline = time.monotonic() + PATIENCE_S
        with ExitStack() as stack:
            while True:
                try:
                    stack.enter_context(claim(self.folder, "Slurm"))
                    break
                except OutputBusy:
                    if time.monotonic() > deadline:
                        raise
                    time.sleep(0.2)
            yield


def job_status(output_root: Path) -> list[dict[str, str]]:
    """The id, step, state, detail and log of each job of the latest chain, and of its workers."""
    chain = Chain(output_root)
    queued: dict[str, Queued] | None = None
    # A job that preemption has cancelled may be back in the queue.
    if any(job.state in ("", "cancelled") for job in chain.jobs()):
        with suppress(SlurmError):
            queued = {job.id: job for job in chain.queued([*STEPS, WORKER], timeout_s=10)}
    # Read after the queue, so that a job that has just left it has said how it ended.
    jobs = chain.jobs()
    jobs += [Job(j.id, WORKER) for j in (queued or {}).values() if j.name == chain.name(WORKER)]
    rows = []
    for job in jobs:
        log = chain.log(job.step, job.id)
        if job.state and not (job.state == "cancelled" and job.id in (queued or {})):
            state, detail = job.state, job.detail
        elif queued is None:
            state, detail = "unknown", "Slurm cannot be asked from here"
        elif job.id in queued:
            state, detail = queued[job.id].state.lower(), queued[job.id].detail.strip("()")
        elif log.exists():
            state, detail = "failed", "killed, or its set-up lines failed"
        else:
            state, detail = "cancelled", "it never started"
        rows.append(
            {"id": job.id, "step": job.step, "state": state, "detail": detail, "log": str(log)}
        )
    return rows
