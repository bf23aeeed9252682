"""Whatever is killed whenever, running again gives the same bytes as an undisturbed run.

DROPVAE_KILLS=50 runs that many trials; DROPVAE_KILLS=25:50 runs the second half of them.
"""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from dropvae.demo import SAMPLE
from tests.studies import contents

TRIALS = range(*map(int, os.environ.get("DROPVAE_KILLS", "4").split(":")))
# The log line that opens each stage, and the one that closes the last.
MARKS = {
    "ingest": "reading",
    "train": "training on",
    "encode": "validation error",
    "render": "encode:",
    "end": "pictures are in",
}
CONFIG = f"""
output = "out"
runs.half = '{SAMPLE / "half"}'
train = {{ steps = 1500, encoder = 16, decoder = 16, optimiser = "adam", checkpoint_every_s = 0 }}
render = {{ formats = [], animation = false, times_s = 4800 }}
cluster = {{ workers = 2, dashboard_port = 0 }}
"""
# Six blocks a snapshot and a commit after each snapshot, as at full size.
PROGRAM = """
from dropvae.store import blocks, commits
blocks.BLOCK_BYTES, commits.EVERY_S = 700_000, 0
from dropvae.cli import main
main()
"""


def start(folder):
    (folder / "study.toml").write_text(CONFIG)
    command = [sys.executable, "-c", PROGRAM, "run", folder / "study.toml"]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)


def wait_for(process, stage):
    lines = []
    for line in process.stderr:
        if MARKS[stage] in line:
            return time.monotonic()
        lines.append(line)
    pytest.fail(f"the run ended before {stage}:\n{''.join(lines)}")


def finish(process):
    log = process.communicate()[1]
    assert process.returncode == 0, log


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    """The bytes of every file, and how long each stage takes."""
    folder = tmp_path_factory.mktemp("undisturbed")
    process = start(folder)
    times = [wait_for(process, stage) for stage in MARKS]
    finish(process)
    durations = {stage: times[i + 1] - times[i] for i, stage in enumerate(list(MARKS)[:-1])}
    return contents(folder / "out"), durations


@pytest.mark.parametrize("trial", TRIALS)
def test_killing_the_process_group_changes_nothing(undisturbed, tmp_path, trial):
    expected, durations = undisturbed
    stage = list(durations)[trial % len(durations)]
    delay_s = random.Random(trial).uniform(0, durations[stage])
    while True:
        with start(tmp_path) as process:
            wait_for(process, stage)
            time.sleep(delay_s)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        if not (tmp_path / "out" / "state" / "render.json").exists():
            break
        shutil.rmtree(tmp_path / "out")  # it had finished, so the kill tested nothing
        delay_s /= 2
    assert process.returncode == -signal.SIGKILL
    finish(start(tmp_path))
    assert contents(tmp_path / "out") == expected


def test_killing_a_worker_changes_nothing(undisturbed, tmp_path):
    process = start(tmp_path)
    wait_for(process, "ingest")
    while not list(tmp_path.glob("out/fields/half.zarr/records/staging/*/dsd*")):
        assert process.poll() is None
        time.sleep(0.005)
    children = psutil.Process(process.pid).children()
    next(child for child in children if "spawn_main" in " ".join(child.cmdline())).kill()
    finish(process)
    assert contents(tmp_path / "out") == undisturbed[0]
