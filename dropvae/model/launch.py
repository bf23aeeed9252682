"""This process's place among those that train together. Finding it does not start JAX."""

from collections.abc import Mapping
from dataclasses import dataclass

from dropvae.errors import ConfigError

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
    gpus = _own_gpus(environment)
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


def _own_gpus(environment: Mapping[str, str]) -> list[int] | None:
    """Left alone, JAX would take only the GPU numbered SLURM_LOCALID."""
    visible = [gpu for gpu in environment.get("CUDA_VISIBLE_DEVICES", "").split(",") if gpu]
    gpus = list(range(len(visible)))
    sees_all = environment.get("SLURM_GPUS_ON_NODE") == str(len(gpus))
    if sees_all and "SLURM_GPUS_PER_TASK" not in environment:
        # Slurm has not dealt the node's GPUs out to its tasks, so they do that themselves.
        neighbours = len(environment.get("SLURM_GTIDS", "0").split(","))
        gpus = gpus[int(environment.get("SLURM_LOCALID", 0)) :: neighbours]
    return gpus or None
