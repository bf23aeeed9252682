"""A real Slurm of one node on this machine's loopback, with its own key, ports and folders."""

import getpass
import ipaddress
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.cluster.studies import ask, queue, until

PROGRAMS = ("mungekey", "munged", "slurmctld", "slurmd", "sbatch", "srun")

CONFIG = """\
ClusterName=dropvae
SlurmctldHost={host}({address})
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MessageTimeout=30
MailProg=/bin/true
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
GresTypes=gpu
KillWait=10
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
NodeName=localhost NodeHostname={host} NodeAddr={address} CPUs=2 RealMemory=8000 Gres=gpu:2
PartitionName=main Nodes=ALL Default=YES State=UP
PartitionName=paused Nodes=ALL State=DOWN
"""


@pytest.fixture(scope="session")
def slurm_config():
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    found = {name: shutil.which(name, path=path) for name in PROGRAMS}
    if missing := [name for name in PROGRAMS if not found[name]]:
        pytest.skip(f"Slurm is absent: no {', '.join(missing)}")
    # Told not to listen everywhere, the daemons listen where the host's name points.
    host = socket.gethostname()
    address = socket.gethostbyname(host)
    if not ipaddress.ip_address(address).is_loopback:
        pytest.skip(f"Slurm would listen beyond loopback, as {host} is {address}")

    with ExitStack() as stack:
        # Not in tmp_path: a socket's path is short, and munge wants it open to all.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp")))
        folder.chmod(0o755)
        config = _write_config(folder, host.partition(".")[0], address)
        environment = os.environ | {"SLURM_CONF": str(config)}
        log = stack.enter_context((folder / "daemons.log").open("w"))
        daemons = []

        def start(name, *arguments):
            command = [found[name], *arguments]
            daemons.append(subprocess.Popen(command, env=environment, stdout=log, stderr=log))
            stack.callback(_stop, daemons[-1])

        def await_daemons(condition):
            until(lambda: condition() or any(d.poll() is not None for d in daemons))
            if not condition():
                said = (folder / "daemons.log").read_text()[-300:]
                assert os.geteuid(), f"Slurm did not start, even for root: {said}"
                pytest.skip(f"Slurm cannot be started by this user: {said}")

        def idle():
            command = ["sinfo", "--noheader", "--partition=main", "--format=%T"]
            done = subprocess.run(command, env=environment, capture_output=True, text=True)
            return done.stdout.split() == ["idle"]

        subprocess.run([found["mungekey"], f"--keyfile={folder}/munge.key"], check=True)
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        start("munged", "--foreground", f"--socket={folder}/munge.socket", *files)
        await_daemons((folder / "munge.socket").exists)
        start("slurmctld", "-D")
        start("slurmd", "-D")
        await_daemons(idle)
        yield config


@pytest.fixture
def slurm(slurm_config, monkeypatch):
    """Points Slurm's commands at the private cluster, and empties its queue afterwards."""
    for name in [name for name in os.environ if name.startswith(("SLURM_", "SBATCH_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SLURM_CONF", str(slurm_config))
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    yield
    if left := queue():
        ask("scancel", *left)
    until(lambda: not queue())


def _write_config(folder, host, address):
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server((address, 0))) for _ in range(2)]
        ports = [server.getsockname()[1] for server in servers]
    for name in ("state", "spool"):
        (folder / name).mkdir()
    # Slurm takes any two devices for GPUs.
    for number, device in enumerate(("/dev/null", "/dev/zero")):
        (folder / f"gpu{number}").symlink_to(device)
    (folder / "gres.conf").write_text(f"NodeName=localhost Name=gpu File={folder}/gpu[0-1]\n")
    values = {"host": host, "address": address, "ports": ports, "user": getpass.getuser()}
    (folder / "slurm.conf").write_text(CONFIG.format(folder=folder, **values))
    return folder / "slurm.conf"


def _stop(daemon):
    daemon.terminate()
    try:
        daemon.wait(20)
    except subprocess.TimeoutExpired:
        daemon.kill()
        daemon.wait()
