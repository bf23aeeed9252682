"""The ``[cluster]`` table."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from dropvae.settings import LocalPath, Settings

Name = Annotated[str, Field(pattern=r"^\w[\w.:-]*$")]


class ClusterSettings(Settings):
    """Where Dask work runs. None of it changes a result."""

    workers: int | None = Field(None, ge=1, le=4096)  # a node; default: one a core, memory allowing
    scheduler: str | None = None  # the address of a running scheduler, instead of a local cluster
    dashboard_port: int = Field(8787, ge=0, le=65535)  # 0, or a port in use: any free one
    feed: Literal["auto", "workers", "threads"] = "auto"  # who reads cells for training
    jobs: int = Field(0, ge=0, le=255)  # Slurm jobs that each add as many workers again
    job_script: LocalPath | None = None  # their #SBATCH and set-up lines
    interface: Name | None = None  # the network between nodes; default: that of the host's name
    tls: bool | None = None  # default: only across nodes
    login: Name | None = None  # the host that an SSH tunnel to a compute node goes through

    @model_validator(mode="after")
    def _jobs_have_a_script(self) -> Self:
        if self.jobs and not self.job_script:
            raise ValueError("jobs needs a job_script; for `dropvae submit`, set slurm.nodes")
        return self
