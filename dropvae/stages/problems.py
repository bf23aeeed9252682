"""Snapshots that failed or are still being written, kept from one run to the next for status."""

import time
from dataclasses import asdict, dataclass

from dropvae.errors import IncompleteError, InputError
from dropvae.files import digest, read_json, write_json
from dropvae.stages.backlog import Job
from dropvae.stages.settings import CellSettings
from dropvae.store.output import Output

PATIENCE_S = 3600  # a newest snapshot that stays incomplete and untouched for longer has failed


@dataclass(frozen=True)
class Problem:
    run: str
    message: str
    time_s: float | None = None
    attempt: str = ""  # stands for the source and the settings that were tried
    waiting: bool = False

    def __str__(self) -> str:
        return f"{self.run}: {'still being written: ' if self.waiting else ''}{self.message}"


def attempt(job: Job, settings: CellSettings) -> str:
    return digest(job.run, job.origin.time_s, job.origin.fingerprint, settings.carry)


def judge(job: Job, error: InputError, settings: CellSettings) -> Problem:
    """Whether a writer at work explains the error."""
    modified_s = job.origin.modified_s
    # Sources that mark their unfinished times give them no modification time.
    in_progress = not modified_s or (job.newest and time.time() - modified_s < PATIENCE_S)
    waiting = isinstance(error, IncompleteError) and not job.from_copy and in_progress
    return Problem(job.run, str(error), job.origin.time_s, attempt(job, settings), waiting)


def load_problems(output: Output) -> list[Problem]:
    path = output.state / "problems.json"
    return [Problem(**entry) for entry in read_json(path)] if path.exists() else []


def save_problems(output: Output, problems: list[Problem]) -> None:
    if problems != load_problems(output):
        write_json(output.state / "problems.json", [asdict(problem) for problem in problems])
