"""Slurm jobs that add the workers of other nodes to a Dask cluster, through dask-jobqueue."""

import asyncio
import os
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import dask
from dask_jobqueue.slurm import SLURMJob
from distributed import SpecCluster
from distributed.deploy.spec import ProcessInterface
from distributed.security import Security

from dropvae.cluster.settings import ClusterSettings
from dropvae.cluster.slurm import SlurmError, sbatch, scancel
from dropvae.progress import counted, log

DEATH_TIMEOUT_S = 30  # a job that starts after its scheduler has gone ends after this long


class WorkerJob(SLURMJob):
    """dask-jobqueue's worker command, after the lines of a given script."""

    def __init__(self, *args: Any, script: str, environment: dict[str, str], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.shebang, _, self.job_header = script.partition("\n")
        self._environment = environment

    async def _submit_job(self, script_filename: str) -> str:
        return await asyncio.to_thread(
            sbatch, self.job_script(), "--export=ALL", environment=self._environment
        )

    async def close(self) -> None:
        await asyncio.to_thread(scancel, [self.job_id] if self.job_id else [])
        await ProcessInterface.close(self)


def add_worker_jobs(
    cluster: SpecCluster, settings: ClusterSettings, workers: int, config: Mapping[str, object]
) -> None:
    """Submit the jobs, which the cluster cancels when it closes. Work does not wait for them."""
    assert settings.job_script, "the settings require it"
    nested: dict[str, Any] = {}
    dask.config.set({**config, **_credentials(cluster.security)}, config=nested)
    options = {
        "script": os.fsdecode(Path(settings.job_script).read_bytes()),
        # No file of ours holds the key, so not even a kill can leave one behind.
        "environment": {"DASK_INTERNAL_INHERIT_CONFIG": dask.config.serialize(nested)},
        "python": f"exec {shlex.quote(sys.executable)} -P",
        "cores": workers,
        "processes": workers,
        "memory": "0 B",  # no limit, as for local workers
        "job_mem": "0",  # for a header that the script replaces
        "interface": settings.interface,
        "protocol": cluster.scheduler_address.partition(":")[0],
        "death_timeout": DEATH_TIMEOUT_S,
        "worker_extra_args": ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    }
    for number in range(settings.jobs):
        cluster.worker_spec[f"job-{number}"] = {"cls": WorkerJob, "options": options}
    try:
        cluster.sync(_started, cluster)
    except SlurmError as error:
        log.warning(f"going on without some worker jobs of {settings.job_script}: {error}")
        return
    ids = ", ".join(job.job_id for job in cluster.workers.values() if isinstance(job, WorkerJob))
    log.info(f"queued {counted(settings.jobs, 'job')} of {counted(workers, 'more worker')}: {ids}")


async def _started(cluster: SpecCluster) -> None:
    await cluster


def _credentials(security: Security) -> dict[str, object]:
    if not security.require_encryption:
        return {}
    tls = security.get_tls_config_for_role("worker")
    return {
        "distributed.comm.require-encryption": True,
        "distributed.comm.tls.ca-file": tls["ca_file"],
        "distributed.comm.tls.worker.cert": tls["cert"],
        "distributed.comm.tls.worker.key": tls["key"],
    }
