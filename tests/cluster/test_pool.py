"""Who can reach a cluster, and how long its worker jobs live."""

import getpass
import os
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import psutil
import pytest
from distributed import Client
from distributed.security import Security

from dropvae.cluster.pool import Pool
from dropvae.cluster.settings import ClusterSettings
from dropvae.errors import DropvaeError
from dropvae.progress import show_log
from tests.cluster.studies import listening, queue, until

LOOPBACK = next(
    name
    for name, addresses in psutil.net_if_addrs().items()
    if any(address.address == "127.0.0.1" for address in addresses)
)


def with_jobs(folder, *lines, jobs=1):
    script = folder / "a worker.sbatch"
    script.write_text("\n".join(["#!/bin/bash", f"#SBATCH --output={folder}/%j.log", *lines]))
    return {"workers": 1, "dashboard_port": 0, "jobs": jobs, "job_script": str(script)}


def test_a_local_cluster_listens_on_loopback_only(client):
    sockets = listening([os.getpid(), *client.run(os.getpid).values()])
    assert ("127.0.0.1", urlsplit(client.dashboard_link).port) in sockets
    assert {address for address, _ in sockets} == {"127.0.0.1"}


def test_the_tunnel_to_a_job_goes_through_the_login_node(client, messages, monkeypatch):
    show_log()
    monkeypatch.setenv("SLURM_SUBMIT_HOST", "login3")
    with Pool(ClusterSettings(scheduler=client.scheduler.address)) as pool:
        assert list(pool.map("add", sum, [([1, 2],), ([3],)])) == [3, 3]
    port, user = urlsplit(client.dashboard_link).port, getpass.getuser()
    tunnel = f"ssh -N -L {port}:127.0.0.1:{port} -J {user}@login3 {user}@{socket.gethostname()}"
    assert tunnel in messages[0]


def test_an_unknown_interface_is_named(tmp_path):
    settings = ClusterSettings(**with_jobs(tmp_path), interface="ib7")
    with Pool(settings) as pool, pytest.raises(DropvaeError, match="ib7"):
        pool.start()


def test_worker_jobs_join_over_tls_and_end_with_the_pool(slurm, tmp_path):
    # The node has room for one of the two jobs.
    settings = with_jobs(tmp_path, "#SBATCH --cpus-per-task=2", jobs=2)
    with Pool(ClusterSettings(**settings, interface=LOOPBACK)) as pool:
        client = pool.start()
        client.wait_for_workers(2, timeout=300)
        jobs = client.run(os.getenv, "SLURM_JOB_ID")
        assert all(address.startswith("tls://") for address in jobs)
        (worker,) = (address for address, job in jobs.items() if job)
        assert client.submit(os.getenv, "JAX_PLATFORMS", workers=worker).result() == "cpu"
        assert sorted(queue().values()) == ["PENDING", "RUNNING"]

        pids = [*client.run(os.getpid).values(), *client.run(os.getppid).values()]
        assert {address for address, _ in listening(pids)} == {"127.0.0.1"}
        with pytest.raises(OSError, match=r"TLS|SSL|connect"):
            Client(client.scheduler.address, security=Security.temporary(), timeout=2)
        assert not any("PRIVATE KEY" in path.read_text() for path in tmp_path.iterdir())
    assert set(queue().values()) <= {"COMPLETING"}


def test_work_goes_on_if_slurm_refuses_the_worker_jobs(slurm, tmp_path, messages):
    settings = with_jobs(tmp_path, "#SBATCH --partition=none")
    with Pool(ClusterSettings(**settings)) as pool:
        assert list(pool.map("add", sum, [([1, 2],)])) == [3]
    assert "invalid partition" in messages[0]


def test_a_worker_job_ends_when_its_driver_is_killed(slurm, tmp_path):
    program = f"""if True:
        import os
        from dropvae.cluster.pool import ClusterSettings, Pool
        pool = Pool(ClusterSettings(**{with_jobs(tmp_path)!r}))
        pool.start().wait_for_workers(2, timeout=300)
        os.killpg(0, 9)
    """
    assert subprocess.run([sys.executable, "-c", program], process_group=0).returncode == -9
    until(lambda: not queue(), patience_s=60)
