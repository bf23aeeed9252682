"""A Dask cluster on this machine that only this machine can reach."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster
from distributed.system import MEMORY_LIMIT

from dropvae.cluster.settings import ClusterSettings

WORKER_BYTES = 2**30


@contextmanager
def local_client(settings: ClusterSettings) -> Iterator[Client]:
    workers = settings.workers or max(1, min(CPU_COUNT, MEMORY_LIMIT // WORKER_BYTES - 2))
    config = {
        "distributed.worker.multiprocessing-method": "spawn",
        "distributed.worker.profile.enabled": False,
        # Dask has glibc return freed memory at once, so each buffer would be faulted in anew.
        "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 128 * 2**20,
        "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 32 * 2**20,
    }
    with dask.config.set(config), _main_not_rerun():
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"Port \d+ is already in use")
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                memory_limit=0,  # tasks bound their own memory and return next to nothing
                host="127.0.0.1",
                dashboard_address=f"127.0.0.1:{settings.dashboard_port}",
                worker_dashboard_address="127.0.0.1:0",
                silence_logs=logging.CRITICAL,
                env={"JAX_PLATFORMS": "cpu"},
            )
        with cluster, Client(cluster, set_as_default=False) as client:
            yield client


@contextmanager
def _main_not_rerun() -> Iterator[None]:
    """Keep spawned workers from running the user's script, which may have no main guard."""
    main = sys.modules["__main__"]
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec
