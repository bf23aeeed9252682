"""A Dask cluster of our own: workers on this machine, and those of any Slurm jobs."""

import gc
import logging
import os
import signal
import socket
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from multiprocessing import resource_tracker

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster
from distributed.system import MEMORY_LIMIT

from dropvae.cluster.settings import ClusterSettings
from dropvae.errors import DropvaeError
from dropvae.signals import catching

WORKER_BYTES = 2**30
LOOPBACK = "127.0.0.1"
_WORKER_CONFIG = {
    "distributed.worker.multiprocessing-method": "spawn",
    "distributed.worker.profile.enabled": False,
    # At Dask's pace, which suits millions of short tasks, idling takes a tenth of two cores.
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "2s",
    # One heap that keeps a block's memory for the next. Faulting it in anew costs a fifth more.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 512 * 2**20,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_MAX_": 0,
    "distributed.nanny.pre-spawn-environ.MALLOC_ARENA_MAX": 1,
    "distributed.nanny.environ.JAX_PLATFORMS": "cpu",
}


@contextmanager
def local_client(settings: ClusterSettings) -> Iterator[Client]:
    """Without jobs, only this machine can reach it. HTTP is served on loopback in any case."""
    # Not every Slurm confines a job to its cores.
    cores = min(CPU_COUNT, int(os.environ.get("SLURM_CPUS_ON_NODE", CPU_COUNT)))
    workers = settings.workers or max(1, min(cores, MEMORY_LIMIT // WORKER_BYTES - 2))
    with dask.config.set(_WORKER_CONFIG), _main_not_rerun(), ExitStack() as stack:
        with _deaf_to_ctrl_c():
            cluster = stack.enter_context(_start(settings, workers))
        if settings.jobs:
            from dropvae.cluster.workers import add_worker_jobs

            add_worker_jobs(cluster, settings, workers, _WORKER_CONFIG)
        with Client(cluster, set_as_default=False) as client:
            # Workers then neither pause for, nor end with, a collection over all their modules.
            client.run(gc.freeze, on_error="ignore")
            yield client


def _start(settings: ClusterSettings, workers: int) -> LocalCluster:
    interface = settings.interface if settings.jobs else None
    host = socket.gethostname() if settings.jobs else LOOPBACK
    tls = bool(settings.jobs) if settings.tls is None else settings.tls
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Port \d+ is already in use")
        try:
            return LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                memory_limit=0,  # tasks bound their own memory and return next to nothing
                host=None if interface else host,
                interface=interface,
                security=tls or None,  # True makes temporary credentials
                dashboard_address=f"{LOOPBACK}:{settings.dashboard_port}",
                worker_dashboard_address=f"{LOOPBACK}:0",
                silence_logs=logging.CRITICAL,
            )
        except RuntimeError as error:
            raise DropvaeError(f"Dask on {interface or host}: {error}") from error


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Workers started in here inherit a blocked SIGINT, and so leave Ctrl-C to this process."""
    resource_tracker.ensure_running()  # whose start would unblock it
    with catching([signal.SIGINT]) as caught:
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    if caught:
        signal.raise_signal(signal.SIGINT)


@contextmanager
def _main_not_rerun() -> Iterator[None]:
    """Keep spawned workers from running the user's script, which may have no main guard."""
    main = sys.modules["__main__"]
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec
