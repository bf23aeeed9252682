"""The processes and devices that train one model together."""

import os

import jax
import numpy as np
from jax.experimental import multihost_utils

from dropvae.errors import DropvaeError
from dropvae.model.launch import find_launch


def join_hosts() -> int:
    """Connect to the other tasks, if any, and return this one's index. Call before using JAX."""
    launch = find_launch(os.environ)
    if launch is None:
        return 0
    if not jax.distributed.is_initialized():
        # That service would swallow SIGTERM, on which the trainer saves and stops.
        jax.config.update("jax_enable_preemption_service", False)
        jax.distributed.initialize(
            launch.coordinator,
            launch.processes,
            launch.index,
            local_device_ids=launch.gpus,
            coordinator_bind_address=launch.coordinator,
            cluster_detection_method="deactivate" if launch.coordinator else "slurm",
        )
    return launch.index


def find_platform(device: str) -> str:
    """The JAX platform for the setting "auto", "cpu" or "gpu"."""
    try:
        return jax.devices(None if device == "auto" else device)[0].platform
    except RuntimeError as error:
        raise DropvaeError(
            f'train.device is "{device}", but JAX finds no such device. A GPU needs the cuda '
            f"extra (dropvae[cuda]) and a job that was given one. JAX says: {error}"
        ) from None


def from_all_hosts(*values: int) -> np.ndarray:
    """The (process, value) table of what every process passed. All must call this together."""
    mine = np.array(values, np.int32)
    return multihost_utils.process_allgather(mine) if jax.process_count() > 1 else mine[None]
