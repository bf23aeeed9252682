"""What ``submit`` would queue, and what it refuses. No Slurm is needed."""

import json
import os
import subprocess
import sys

import pytest

from dropvae import Study
from dropvae.errors import ConfigError, InputError
from dropvae.submit import Submission
from tests.cluster.studies import dropvae, write_study


def test_dry_run_prints_the_scripts_and_writes_nothing(tmp_path):
    config = write_study(tmp_path)
    before = sorted(tmp_path.rglob("*"))
    done = dropvae("submit", config, "--dry-run", env=os.environ | {"PATH": ""})
    assert (done.returncode, done.stderr) == (0, "")
    assert sorted(tmp_path.rglob("*")) == before
    nothing, extract, train, render = done.stdout.split("#!/bin/bash\n")
    assert not nothing and "--gres" not in extract + render
    assert "--gres=gpu:1\n" in train and "train.device=gpu" in train


def test_without_slurm_the_message_says_what_to_do(tmp_path):
    done = dropvae("submit", write_study(tmp_path), env=os.environ | {"PATH": ""})
    assert done.returncode == 1
    assert "login node" in done.stderr and "Traceback" not in done.stderr


def test_gpu_keys_replace_the_others_for_training_alone(tmp_path):
    table = """account = 1234\npartition = "cpu"\ntime = 01:30:00\noptions = "--qos=long"
    gpus = 4\ngpu_type = "a100"\ngpu_nodes = 2\ngpu_partition = "gpu"\ngpu_time = "1-00:00:00"
    gpu_options = []"""
    scripts = Submission(write_study(tmp_path, table)).scripts
    train, render = (set(scripts[step].split()) for step in ("train", "render"))
    assert "--account=1234" in train & render
    assert {"--partition=cpu", "--time=01:30:00", "--qos=long", "--nodes=1"} <= render - train
    assert {"--partition=gpu", "--time=24:00:00", "--gres=gpu:a100:4", "--nodes=2"} <= train


def test_the_shell_passes_on_paths_and_overrides_as_they_are(tmp_path, monkeypatch):
    folder = tmp_path / """it's "$(touch x)" `é`;"""
    write_study(folder, 'setup = "export SEEN=$PWD"\nnodes = 2')
    python = folder / "my python"
    python.write_text(
        f"#!{sys.executable}\nimport json, os, sys\n"
        "print(json.dumps([os.environ['SEEN'], *sys.argv[1:]]))"
    )
    python.chmod(0o755)
    monkeypatch.chdir(folder / "a")
    overrides = [f"slurm.python={python}", "runs.b c='''\na'''", "output=other out"]
    script = Submission("../study.toml", overrides).scripts["render"]

    done = subprocess.run(["bash"], input=script, cwd="/", capture_output=True, text=True)
    seen, *words = json.loads(done.stdout)
    monkeypatch.chdir("/")
    sets = [words[i + 1] for i, word in enumerate(words) if word == "--set"]
    config = Study(words[words.index("--from") - 1], sets).config
    assert seen == str(folder)
    assert config.runs["b c"] == (str(folder / "a"),)
    assert config.cluster.job_script == folder / "other out" / "slurm" / "worker.sbatch"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (['slurm.account="a\\n#SBATCH --hold"'], "slurm.account: expected one line"),
        (["slurm.time=2:00"], "slurm.time: expected"),
        (["slurm.time=2"], "no time to work"),
        (["slurm.memory=64"], "slurm.memory"),
        (["slurm.options=-C a100"], "--name=value"),
        (["slurm.options=--dependency=singleton"], "sets --dependency itself"),
        (["slurm.gpus=2", "train.device=cpu"], "train.device"),
        (['output="a\\nb"'], "control character"),
        (["output='a\\b'"], "backslash"),
        (["cluster.jobs=2"], "job_script"),
    ],
)
def test_bad_settings_are_refused(tmp_path, overrides, message):
    with pytest.raises(ConfigError, match=message):
        Submission(write_study(tmp_path, snapshots=1), overrides).scripts  # noqa: B018


def test_nothing_is_queued_for_a_run_that_is_not_there(tmp_path):
    with pytest.raises(InputError, match=str(tmp_path / "a")):
        Submission(write_study(tmp_path, snapshots=0)).submit()
    assert not (tmp_path / "out").exists()
