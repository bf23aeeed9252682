"""The scripts in jobs/, with a stand-in for dropvae that ends as it is told to."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.cluster.studies import ask, queue, until

JOBS = Path(__file__).parents[2] / "jobs"


def stand_in(folder, body):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "dropvae").write_text(f"#!/bin/sh\n{body}\n")
    (folder / "dropvae").chmod(0o755)


def test_a_chain_by_hand_passes_bad_snapshots_and_requeues_training(slurm, tmp_path, monkeypatch):
    stand_in(tmp_path, 'echo "$@" >> calls; [ "$1" = train ] && exit 75; exit 3')
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)

    def sbatch(*arguments):
        return ask("sbatch", "--parsable", "--cpus-per-task=1", "--mem=1G", *arguments).strip()

    a = sbatch(JOBS / "dask.sbatch", "extract", "my study.toml")
    b = sbatch(f"--dependency=afterok:{a}", "--gres=gpu:2", JOBS / "train.sbatch", "my study.toml")
    c = sbatch(f"--dependency=afterok:{b}", JOBS / "dask.sbatch", "render", "my study.toml")
    until(lambda: "Restarts=1" in ask("scontrol", "show", "job", b) or b not in queue())
    until(lambda: "COMPLETING" not in queue().values())
    assert queue() == {b: "PENDING", c: "PENDING"}
    assert (tmp_path / "calls").read_text().splitlines() == [
        "extract my study.toml",
        "train my study.toml --from train --set train.device=gpu",
    ]


@pytest.mark.parametrize(("status", "mail"), [(0, False), (4, False), (3, True)])
def test_the_cron_entry_logs_and_speaks_only_of_failure(tmp_path, status, mail):
    stand_in(tmp_path / "study" / ".venv" / "bin", f"echo worked >&2; exit {status}")
    command = (JOBS / "crontab").read_text().splitlines()[-1].split(maxsplit=5)[-1]
    done = subprocess.run(command, shell=True, env={"HOME": tmp_path}, capture_output=True)
    assert (done.returncode, bool(done.stdout + done.stderr)) == (status, mail)
    assert (tmp_path / "study" / "dropvae.log").read_text() == "worked\n"
