"""Runs a batch job's command, and continues it in a new job if time runs out.

python -m dropvae.cluster.supervise OUTPUT STEP COMMAND...
"""

import os
import signal
import subprocess
import sys
from pathlib import Path

from dropvae.cluster.chain import Chain, Job
from dropvae.errors import DropvaeError, Interrupted, OutputBusy, SnapshotsFailed
from dropvae.files import digest
from dropvae.progress import log, show_log
from dropvae.store.output import Output

MOST_STALLS = 3  # jobs in a row that get nothing done
BUSY_DELAY_S = 600


def supervise(chain: Chain, step: str, command: list[str]) -> int:
    """Returns the job's exit status, which decides whether the next step runs."""
    process, warned = None, False

    def warn(*_: object) -> None:
        nonlocal warned
        warned = True
        if process:
            process.send_signal(signal.SIGUSR1)

    signal.signal(signal.SIGUSR1, warn)
    # Slurm sends SIGTERM to the command too, and would kill it at once if this process ended.
    signal.signal(signal.SIGTERM, lambda *_: None)
    job, before = chain.find(os.environ["SLURM_JOB_ID"], step), _work_done(chain.root)
    process = subprocess.Popen(command)
    if warned:
        process.terminate()
    status = process.wait()
    status = 128 - status if status < 0 else status

    stalls = job.stalls + 1 if _work_done(chain.root) == before else 0
    try:
        state, detail = _conclude(chain, job, status, warned, stalls)
    except DropvaeError as error:
        state, detail = "failed", f"exit status {status}, and then: {error}"
    log.info(f"job {job.id} {state}{': ' * bool(detail)}{detail}")
    chain.note_end(job, state, detail)
    return 0 if state in ("completed", "continued") else status or 1


def _conclude(chain: Chain, job: Job, status: int, warned: bool, stalls: int) -> tuple[str, str]:
    if status == 0:
        return "completed", ""
    if status == SnapshotsFailed.exit_status:
        return "completed", "some snapshots failed"
    chain.cancel_workers()  # a command that was killed has not done so
    if not any(other.id == job.id and other.state == "RUNNING" for other in chain.queued()):
        return "cancelled", "by scancel, preemption or the time limit"
    busy = status == OutputBusy.exit_status
    # After the warning any status counts: it may come before the command can catch it.
    if not (warned or busy or status == Interrupted.exit_status):
        return "failed", f"exit status {status}"
    cause = "the output is in use" if busy else "its time is up"
    if stalls >= MOST_STALLS:
        return "failed", f"{cause}, and {stalls} jobs in a row got nothing done"
    again = chain.continue_job(job, stalls, BUSY_DELAY_S * busy)
    return "continued", f"{cause}; job {again.id} takes over"


def _work_done(root: Path) -> str:
    """A fingerprint of all that a next job would not have to do again."""
    output = Output(root)
    runs = sorted({path.stem for path in root.glob("*/*.zarr")})
    records = [repr(store.records) for run in runs for store in output.stores(run)]
    kept = [*output.model.glob("[!.]*"), *root.glob("summaries/**/[!.]*.*")]
    return digest(records, sorted((str(path), path.stat().st_mtime_ns) for path in kept))


if __name__ == "__main__":
    show_log()
    sys.exit(supervise(Chain(Path(sys.argv[1])), sys.argv[2], sys.argv[3:]))
