"""Studies on a real Slurm."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

from dropvae import Study
from dropvae.submit import Submission, job_status
from tests.cluster.studies import ask, dropvae, queue, until, write_study
from tests.pinacles import random_fields, write_hdf5


def outcomes(root):
    until(lambda: not queue())
    return [(job["step"], job["state"]) for job in job_status(root)]


def logs(root):
    return "\n".join(path.read_text() for path in sorted(root.glob("slurm/*.log")))


def test_a_chain_that_runs_out_of_time_gives_what_a_local_run_does(slurm, client, tmp_path):
    config = write_study(tmp_path / "50%j of it's", "gpus = 0\ncores = 1\nnodes = 2")
    overrides = ["train.steps=8000", "train.checkpoint_every_s=0"]
    arguments = ["submit", config.name, *(f"--set={override}" for override in overrides)]
    with ThreadPoolExecutor() as threads:
        calls = list(threads.map(lambda _: dropvae(*arguments, cwd=config.parent), range(3)))
    assert [call.returncode for call in calls] == [0, 0, 0]
    assert sum("in the queue already" in call.stderr for call in calls) == 2

    root = config.parent / "out"
    until(lambda: (root / "model" / "checkpoint.safetensors").exists() or not queue())
    ask("scancel", "--batch", "--signal=USR1", job_status(root)[1]["id"])  # as --signal=B:USR1
    done = [(step, "completed") for step in ("extract", "train", "render")]
    assert outcomes(root) == [done[0], ("train", "continued"), *done[1:]], logs(root)
    assert "resuming training at step" in logs(root)

    queued = Study(config, overrides)
    local = Study(config, [*overrides, "output=local"]).encode(client)
    assert queued.model.fingerprint == local.model.fingerprint
    assert queued.latents("a").equals(local.latents("a"))
    assert (root / "report.html").exists()
    assert job_status(root)[-1]["log"] in str(queued.status())
    assert len(json.loads(json.dumps(queued.status().as_dict()))["jobs"]) == 4

    idle = dropvae(*arguments, "--quiet", cwd=config.parent)
    assert (idle.returncode, idle.stdout, idle.stderr, queue()) == (0, "", "", {})
    assert list(Submission(config, [*overrides, "render.formats=svg"]).scripts) == [
        "render",
        "worker",
    ]
    write_hdf5(config.parent / "a", 1800, *random_fields((8, 6, 10)))
    pinned = Submission(config, [*overrides, "model.pin=true"]).scripts
    assert list(pinned) == ["extract", "render", "worker"] and "--from train" in pinned["render"]


def test_a_job_that_finds_no_gpu_fails_and_ends_the_chain(slurm, client, tmp_path):
    config = write_study(tmp_path, "gpus = 2\ncores = 1\nsetup = 'echo got $CUDA_VISIBLE_DEVICES'")
    root = Study(config).extract(client).output.root
    Submission(config).submit()
    assert outcomes(root) == [("train", "failed"), ("render", "cancelled")]
    assert "got 0,1" in logs(root) and "JAX finds no such device" in logs(root)
    assert not (root / "model" / "model.safetensors").exists()


def test_the_tasks_of_a_training_job_train_one_model(slurm, client, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    monkeypatch.setenv("JAX_COORDINATOR_PORT", str(port))
    monkeypatch.setenv("JAX_COORDINATOR_BIND_ADDRESS", f"127.0.0.1:{port}")
    study = Study(config := write_study(tmp_path, "gpus = 0\ncores = 1")).extract(client)
    submission = Submission(config)
    # Two tasks on the one node stand for one on each of two.
    script = submission.scripts["train"].replace("--ntasks-per-node=1", "--ntasks-per-node=2")
    submission.chain.submit({"train": script})
    assert outcomes(study.output.root) == [("train", "completed")], logs(study.output.root)
    assert study.model.info["processes"] == study.model.info["devices"] == 2
