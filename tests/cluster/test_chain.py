"""The chain and its supervisor on a real Slurm, with shell commands in place of the stages."""

import shlex
import sys

import pytest

from dropvae.cluster.chain import Chain, job_status
from dropvae.cluster.slurm import SlurmError, directives, sbatch
from dropvae.cluster.supervise import MOST_STALLS
from tests.cluster.studies import ask, queue, until


@pytest.fixture
def chain(slurm, tmp_path):
    return Chain(tmp_path / """it's 100%j "odd" $HOME #1""")


def submit(chain, *options, **commands):
    scripts = {}
    for step, command in commands.items():
        header = [f"--job-name={chain.name(step)}", f"--output={chain.log_pattern(step)}"]
        supervisor = [sys.executable, "-m", "dropvae.cluster.supervise", str(chain.root), step]
        lines = [
            "#!/bin/bash",
            *directives([*header, "--kill-on-invalid-dep=yes", *options]),
            shlex.join(["cd", str(chain.root)]),
            shlex.join(["exec", *supervisor, "bash", "-c", command]),
        ]
        scripts[step] = "\n".join(lines)
    return chain.submit(scripts)


def ended(chain):
    until(lambda: not queue())
    return [(job["step"], job["state"]) for job in job_status(chain.root)]


def test_bad_snapshots_show_but_only_a_failure_ends_the_chain(chain):
    jobs = submit(chain, extract="exit 3", train="echo broken; exit 1", render="true")
    assert ended(chain) == [("extract", "completed"), ("train", "failed"), ("render", "cancelled")]
    assert job_status(chain.root)[0]["detail"] == "some snapshots failed"
    assert "broken" in chain.log("train", jobs[1].id).read_text()


def test_a_step_continues_for_as_long_as_it_gets_something_done(chain):
    rounds = MOST_STALLS + 1
    work = f"mkdir -p model; touch model/$SLURM_JOB_ID; [ $(ls model | wc -l) -gt {rounds} ]"
    submit(chain, train=f"{work} || exit 75", render="ls model > seen")
    continued = [("train", "continued")] * rounds
    assert ended(chain) == [*continued, ("train", "completed"), ("render", "completed")]
    assert len((chain.root / "seen").read_text().split()) == rounds + 1


def test_a_step_that_gets_nothing_done_is_given_up(chain):
    submit(chain, train="exit 75", render="true")
    continued = [("train", "continued")] * (MOST_STALLS - 1)
    assert ended(chain) == [*continued, ("train", "failed"), ("render", "cancelled")]


def test_a_held_output_is_tried_again_later(chain):
    submit(chain, extract="exit 4", render="true")
    until(lambda: job_status(chain.root)[0]["state"] == "continued")
    _, again, render = job_status(chain.root)
    assert again["state"] == render["state"] == "pending"
    assert f"afterok:{again['id']}" in ask("squeue", "-h", "-j", render["id"], "-o", "%E")


def test_a_cancelled_job_may_finish_saving_but_does_not_continue(chain):
    work = "trap 'sleep 1; touch saved; exit 75' TERM; touch started; sleep 300 & wait"
    first, _ = submit(chain, train=work, render="true")
    until((chain.root / "started").exists)
    assert job_status(chain.root)[0]["state"] == "running"
    ask("scancel", first.id)
    assert ended(chain) == [("train", "cancelled"), ("render", "cancelled")]
    assert (chain.root / "saved").exists()


def test_a_refused_job_takes_the_earlier_ones_with_it(chain):
    waits = f"#!/bin/bash\n#SBATCH --job-name={chain.name('extract')} --partition=paused\ntrue"
    with pytest.raises(SlurmError, match=r"(?s)train\.sbatch.*invalid partition"):
        chain.submit({"extract": waits, "train": "#!/bin/bash\n#SBATCH --partition=none\ntrue"})
    assert not queue()


def test_a_job_inherits_nothing_of_the_job_that_submits_it(chain, monkeypatch):
    outer = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_MEM_PER_CPU": "1", "CUDA_VISIBLE_DEVICES": "3"}
    for name, value in (outer | {"SBATCH_PARTITION": "paused", "MINE": "kept"}).items():
        monkeypatch.setenv(name, value)
    submit(chain, "--partition=main", train="env > env")
    assert ended(chain) == [("train", "completed")]
    lines = (chain.root / "env").read_text().splitlines()
    assert "MINE=kept" in lines
    assert not {f"{name}={value}" for name, value in outer.items()}.intersection(lines)


@pytest.mark.parametrize("value", ["a b --hold", 'it\'s "x" # y', "back\\slash\\", "$(id) é"])
def test_slurm_reads_a_value_as_it_was_given(slurm, value):
    header = directives([f"--comment={value}", "--partition=paused"])
    job = sbatch("\n".join(["#!/bin/bash", *header, "true"]))
    assert ask("squeue", "-h", "-j", job, "-o", "%k") == f"{value}\n"


def test_status_without_slurm(chain, monkeypatch):
    assert job_status(chain.root) == []
    submit(chain, "--partition=paused", train="true")
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")
        assert [job["state"] for job in job_status(chain.root)] == ["unknown"]
