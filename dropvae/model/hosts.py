"""The processes and devices that train one model together."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

import jax
import numpy as np
from jax.experimental import multihost_utils

from dropvae.errors import ConfigError, DropvaeError

_EXPLICIT = ("DROPVAE_COORDINATOR", "DROPVAE_PROCESSES", "DROPVAE_PROCESS_ID")


@dataclass(frozen=True)
class Launch:
    """This process's place among several."""

    coordinator: str | None  # host:port; None lets JAX derive it from the Slurm step
    processes: int
    index: int
    gpus: list[int] | None  # numbered among those that this process can see


def find_launch(environment: Mapping[str, str]) -> Launch | None:
    """How this process was launched, or None if it trains alone."""
    visible = [gpu for gpu in environment.get("CUDA_VISIBLE_DEVICES", "").split(",") if gpu]
    # Left alone, JAX takes only the GPU numbered SLURM_LOCALID.
    gpus = list(range(len(visible))) or None
    if any(name in environment for name in _EXPLICIT):
        coordinator, count, index = (environment.get(name, "") for name in _EXPLICIT)
        numbered = count.isdecimal() and index.isdecimal() and int(index) < int(count)
        if not numbered or not coordinator.rpartition(":")[2].isdecimal():
            raise ConfigError(
                f"{', '.join(_EXPLICIT)} must be host:port, a count and an index below it; "
                f"got {coordinator!r}, {count!r}, {index!r}"
            )
        launch = Launch(coordinator, int(count), int(index), gpus)
    else:
        # SLURM_NTASKS is also set in a batch script, where no other task would ever join.
        tasks = int(environment.get("SLURM_STEP_NUM_TASKS", 1))
        launch = Launch(None, tasks, int(environment.get("SLURM_PROCID", 0)), gpus)
    return launch if launch.processes > 1 else None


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
