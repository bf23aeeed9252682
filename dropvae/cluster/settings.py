"""The ``[cluster]`` table."""

from typing import Literal

from pydantic import Field

from dropvae.settings import Settings


class ClusterSettings(Settings):
    """Where Dask work runs. None of it changes a result."""

    workers: int | None = Field(None, ge=1, le=4096)  # default: one a core, as memory allows
    scheduler: str | None = None  # the address of a running scheduler, instead of a local cluster
    dashboard_port: int = Field(8787, ge=0, le=65535)  # 0, or a port in use: any free one
    feed: Literal["auto", "workers", "threads"] = "auto"  # who reads cells for training
