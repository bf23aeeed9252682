"""Training on simulated devices, in one process and in two."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest

from dropvae.bins import Bins
from dropvae.errors import ConfigError
from dropvae.model.feed import ArrayPieces
from dropvae.model.launch import Launch, find_launch
from dropvae.model.layers import flatten
from dropvae.model.saved import load_model
from dropvae.model.settings import TrainSettings
from dropvae.model.vae import initial_params, train_vae

# The batch does not divide among the devices, and the data exceeds the window.
SETTINGS = {"steps": 20, "batch": 250, "window": 2001, "encoder": [16], "decoder": [16]}
TRAIN = """
import json, os, signal, sys
from pathlib import Path
import numpy as np
from functools import partial
from jaxlib import _jax
from dropvae.bins import Bins
from dropvae.errors import Interrupted
from dropvae.model.feed import ArrayPieces
from dropvae.model.hosts import join_hosts
from dropvae.model.settings import TrainSettings
from dropvae.model.vae import train_vae

# Gloo would listen on the address of the host's name.
_jax.make_gloo_tcp_collectives = partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
folder, settings, index = Path(sys.argv[1]), TrainSettings(**json.loads(sys.argv[2])), join_hosts()
cells, reads = np.load(folder.parent / "cells.npy"), []

class Watched(ArrayPieces):
    def read(self, indices):
        reads.append(len(indices))
        if index == 1 and len(reads) == 4:
            os.kill(os.getpid(), signal.SIGTERM)
        return super().read(indices)

def train():
    pieces = Watched(cells[100:], 10), ArrayPieces(cells[:100])
    return train_vae(*pieces, Bins.pinacles(), settings, checkpoint=folder / "checkpoint")

try:
    model, stopped = train(), None
except Interrupted as error:
    model, stopped = train(), str(error)
model.save(folder / str(index))
print(json.dumps({"stopped": stopped, "reads": reads}))
"""


def launch(folder, processes, devices):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = {k: v for k, v in os.environ.items() if "_proxy" not in k.lower()} | {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": str(devices),
        "DROPVAE_COORDINATOR": f"127.0.0.1:{port}",
        "DROPVAE_PROCESSES": str(processes),
    }
    command = [sys.executable, "-c", TRAIN, folder, json.dumps(SETTINGS)]
    tasks = [
        subprocess.Popen(
            command, env=environment | {"DROPVAE_PROCESS_ID": str(i)}, stdout=subprocess.PIPE
        )
        for i in range(processes)
    ]
    try:
        outputs = [task.communicate(timeout=300)[0] for task in tasks]
    finally:
        for task in tasks:
            task.kill()
    assert [task.returncode for task in tasks] == [0] * processes
    reports = [json.loads(output.splitlines()[-1]) for output in outputs]
    return [load_model(folder / str(i)) for i in range(processes)], reports


@pytest.fixture(scope="module")
def folder(spectra, tmp_path_factory):
    path = tmp_path_factory.mktemp("hosts")
    np.save(path / "cells.npy", spectra[:3000])
    return path


@pytest.fixture(scope="module")
def four_devices(folder):
    (model,), (report,) = launch(folder / "1x4", processes=1, devices=4)
    assert model.info["devices"] == 4
    return model, report


def assert_same_training(first, second, tolerance):
    start = flatten(initial_params(TrainSettings(**SETTINGS), 33))
    a, b = (flatten({"encoder": m.encoder, "decoder": m.decoder}) for m in (first, second))
    for name in start:
        assert np.abs(a[name] - start[name]).max() > 0.01
        np.testing.assert_allclose(a[name], b[name], atol=tolerance)
    np.testing.assert_allclose(first.history["loss"], second.history["loss"], rtol=1e-4)


def test_four_devices_equal_one(spectra, four_devices):
    pieces = ArrayPieces(spectra[100:3000], 10), ArrayPieces(spectra[:100])
    model = train_vae(*pieces, Bins.pinacles(), TrainSettings(device="cpu", **SETTINGS))
    assert model.info["devices"] == 1
    assert_same_training(model, four_devices[0], 1e-5)


def test_two_processes_equal_one_even_if_one_is_signalled(folder, four_devices):
    models, reports = launch(folder / "2x2", processes=2, devices=2)
    assert models[0].fingerprint == models[1].fingerprint
    assert (models[0].info["processes"], models[0].info["devices"]) == (2, 4)
    assert_same_training(models[0], four_devices[0], 1e-6)
    assert "SIGTERM" in reports[0]["stopped"] == reports[1]["stopped"]
    for report in reports:  # each filled half of the window
        assert report["reads"][0] == pytest.approx(four_devices[1]["reads"][0] / 2, abs=2)


def test_a_task_under_srun_takes_every_gpu_that_it_sees():
    step = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "1", "SLURM_LOCALID": "0"}
    assert find_launch(step | {"CUDA_VISIBLE_DEVICES": "4,6,7"}) == Launch(None, 2, 1, [0, 1, 2])
    assert find_launch({"SLURM_NTASKS": "2", "SLURM_PROCID": "0"}) is None  # the batch script


def test_tasks_that_see_the_same_gpus_share_them_out():
    step = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_GTIDS": "0,1", "SLURM_GPUS_ON_NODE": "4"}
    for rank, own in enumerate([[0, 2], [1, 3]]):
        task = step | {"SLURM_LOCALID": str(rank), "SLURM_PROCID": str(rank)}
        assert find_launch(task | {"CUDA_VISIBLE_DEVICES": "0,1,2,3"}).gpus == own
        assert find_launch(task | {"CUDA_VISIBLE_DEVICES": "2,3"}).gpus == [0, 1]


def test_incomplete_launch_variables_are_refused():
    with pytest.raises(ConfigError, match="DROPVAE_PROCESS_ID"):
        find_launch({"DROPVAE_COORDINATOR": "127.0.0.1:1234", "DROPVAE_PROCESSES": "2"})
