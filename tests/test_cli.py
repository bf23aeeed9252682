import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from dropvae.demo import RUNS, SAMPLE
from tests.studies import write_run, written

HEAVY = {"jax", "distributed", "matplotlib", "xarray", "zarr"}


def dropvae(*arguments, cwd=None, python=()):
    command = [sys.executable, *python, "-m", "dropvae", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd)


def imports(*arguments):
    """The packages that a successful command loads, and whatever else it prints."""
    result = dropvae(*arguments, python=["-X", "importtime"])
    assert result.returncode == 0, result.stderr
    lines = result.stderr.splitlines()
    loaded = {line.rpartition("|")[2].strip() for line in lines if line.startswith("import time")}
    return loaded, result.stdout + "".join(x for x in lines if not x.startswith("import time"))


def test_help_loads_nothing_heavy():
    loaded, text = imports("--help")
    assert "status" in text
    assert not loaded & {*HEAVY, "numpy", "pydantic"}


def test_a_rerun_of_a_copied_output_is_silent_and_starts_nothing(finished, tmp_path):
    shutil.copytree(finished.output.root, tmp_path / "out")
    config, before = tmp_path / "study.toml", written(tmp_path / "out")
    assert dropvae("init", *(f"{n}={SAMPLE / n}" for n in RUNS), "-o", config).returncode == 0
    loaded, text = imports("run", config, "--set", "train.steps=300")
    assert (loaded & HEAVY, text) == (set(), "")
    assert written(tmp_path / "out") == before

    status = json.loads(dropvae("status", config, "--json", "--set", "train.steps=300").stdout)
    assert status["up_to_date"]
    assert "train.steps changed" in dropvae("status", config).stdout
    (tmp_path / "out" / "report.html").unlink()
    assert "report.html is missing" in dropvae("status", config, "--set", "train.steps=300").stdout


def test_inspect_describes_a_run():
    text = dropvae("inspect", SAMPLE / "half").stdout
    for fact in ("30×24×40", "33 bins", "5 snapshots from 1200 to 6000 s", "qv", "disk", "%"):
        assert fact in text


def test_a_failed_snapshot_shows_in_the_exit_status(tmp_path):
    paths = write_run(tmp_path / "my run")
    paths[0].write_text("not HDF5")
    assert dropvae("init", "é 1=my run", cwd=tmp_path).returncode == 0
    result = dropvae("extract", "dropvae.toml", "--set", "cluster.workers=1", cwd=tmp_path)
    assert result.returncode == 3
    assert "Dask dashboard: http://127.0.0.1:" in result.stderr
    assert paths[0].name in result.stderr
    assert "Traceback" not in result.stderr
    assert (tmp_path / "out" / "cells" / "é 1.zarr").is_dir()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "absent.toml"], "absent.toml: No such file"),
        (["inspect", "nowhere"], "nowhere matches no file"),
        (["init", "sim"], "expected NAME=PATH"),
        (["init", "a=sim", "-o", "mine.toml"], "mine.toml exists"),
        (["demo", "."], "did not write"),
    ],
)
def test_expected_errors_have_a_message_and_no_traceback(tmp_path, arguments, message):
    (tmp_path / "mine.toml").write_text("")
    result = dropvae(*arguments, cwd=tmp_path)
    assert result.returncode
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_a_script_without_a_main_guard_runs_once(tmp_path):
    write_run(tmp_path / "a")
    config = {"output": "out", "runs": {"a": "a"}, "cluster": {"workers": 1}}
    (tmp_path / "s.py").write_text(f"import dropvae\nprint('x')\ndropvae.Study({config}).extract()")
    result = subprocess.run([sys.executable, "s.py"], capture_output=True, text=True, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (0, "x\n"), result.stderr


def test_ctrl_c_stops_with_one_line(tmp_path):
    command = [sys.executable, "-m", "dropvae", "demo", tmp_path]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as run:
        next(line for line in run.stderr if "reading" in line)
        os.killpg(run.pid, signal.SIGINT)
        rest = run.stderr.read()
    assert run.returncode == 75
    assert rest.endswith("dropvae: stopped by SIGINT; run again to continue\n")
    assert "Traceback" not in rest


def test_submit_refuses_to_train_on_a_gpu_that_it_does_not_ask_for(tmp_path):
    assert dropvae("init", f"a={SAMPLE / 'half'}", cwd=tmp_path).returncode == 0
    settings = "--set", "slurm.gpus=0", "--set", "train.device=gpu"
    result = dropvae("submit", "dropvae.toml", "--dry-run", *settings, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert "slurm.gpus is 0" in result.stderr
