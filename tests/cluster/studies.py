"""Small studies on disk, and ways to watch their jobs."""

import subprocess
import sys
import time

import psutil

from tests.pinacles import random_fields, write_hdf5

CONFIG = """\
output = "out"
[runs]
a = "a"
[train]
steps = 50
encoder = [8]
decoder = [8]
[render]
animation = false
formats = []
[cluster]
dashboard_port = 0
"""


def write_study(folder, slurm="", snapshots=2):
    for number in range(snapshots):
        write_hdf5(folder / "a", 600 * number, *random_fields((8, 6, 10), seed=number))
    path = folder / "study.toml"
    path.write_text(CONFIG + (f"[slurm]\n{slurm}\n" if slurm else ""))
    return path


def dropvae(*arguments, **options):
    command = [sys.executable, "-m", "dropvae", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def queue():
    """The unfinished jobs' states by id."""
    return dict(line.split() for line in ask("squeue", "-h", "-o", "%i %T").splitlines())


def until(condition, patience_s=400):
    deadline = time.monotonic() + patience_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.2)
    return result


def listening(pids):
    """The (address, port) of each TCP socket on which these processes listen."""
    sockets = [s for pid in pids for s in psutil.Process(pid).net_connections("tcp")]
    return {tuple(s.laddr) for s in sockets if s.status == psutil.CONN_LISTEN}
