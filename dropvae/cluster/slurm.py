"""Slurm's commands, and the header of a batch script."""

import os
import shlex
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from dropvae.errors import ConfigError, DropvaeError

# A new job would take these for its own, or they would override its script or filter an answer.
_NOT_INHERITED = (
    *("SLURM_", "SLURMD_", "SBATCH_", "SRUN_", "SQUEUE_", "SCANCEL_"),
    *("CUDA_VISIBLE_DEVICES", "DROPVAE_COORDINATOR", "DROPVAE_PROCESS"),
)
_FIND_THE_CLUSTER = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")
_SITE_DEFAULTS = ("account", "partition", "qos", "reservation", "constraint")


class SlurmError(DropvaeError):
    """Slurm is absent, silent, or has refused."""


@dataclass(frozen=True)
class Queued:
    id: str
    name: str
    state: str
    detail: str  # its nodes, or why it waits


def directives(options: Iterable[str]) -> list[str]:
    """``#SBATCH`` lines for options given as ``--name`` or ``--name=value``."""
    lines = []
    for option in options:
        if not option.isprintable():
            raise ConfigError(f"a Slurm script cannot hold {option!r}: it has a control character")
        name, equals, value = option.partition("=")
        # sbatch reads quotes as a shell does, except that a backslash escapes within them too.
        quoted = shlex.quote(value.replace("\\", "\\\\")) if equals else ""
        lines.append(f"#SBATCH {name}{equals}{quoted}")
    return lines


def sbatch(script: str, *options: str, environment: Mapping[str, str] | None = None) -> str:
    """Submit a script and return the job's id."""
    unset = [f"SBATCH_{n.upper()}" for n in _SITE_DEFAULTS if f"#SBATCH --{n}=" not in script]
    kept = {name: os.environ[name] for name in unset if name in os.environ}
    answer = _call(["sbatch", "--parsable", *options], script, kept | dict(environment or {}))
    return answer.split()[-1].partition(";")[0]  # some sites print a notice first


def squeue(names: Iterable[str], timeout_s: float = 120) -> list[Queued]:
    """Anyone's unfinished jobs of these names."""
    command = ["squeue", "--all", "--noheader", f"--name={','.join(names)}", "--format=%i|%j|%T|%R"]
    lines = _call(command, timeout_s=timeout_s).splitlines()
    return [Queued(*line.split("|", 3)) for line in lines if line.count("|") >= 3]


def scancel(ids: Iterable[str]) -> None:
    if ids := list(ids):
        _call(["scancel", "--quiet", *ids])


def wait_for(job: str, predecessor: str) -> None:
    """Make a pending job wait for the success of another than it did."""
    _call(["scontrol", "update", f"JobId={job}", f"Dependency=afterok:{predecessor}"])


def _call(
    command: list[str],
    stdin: str = "",
    environment: Mapping[str, str] | None = None,
    timeout_s: float = 120,
) -> str:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name in _FIND_THE_CLUSTER or not name.startswith(_NOT_INHERITED)
    }
    try:
        done = subprocess.run(
            command,
            input=os.fsencode(stdin),
            env=inherited | dict(environment or {}),
            capture_output=True,
            timeout=timeout_s,
        )
    except FileNotFoundError:
        raise SlurmError(
            f"{command[0]} was not found: submit from a Slurm login node, or use `dropvae run`"
        ) from None
    except subprocess.TimeoutExpired:
        raise SlurmError(f"{command[0]} did not answer within {timeout_s:g} s") from None
    if done.returncode:
        raise SlurmError(os.fsdecode(done.stderr).strip() or f"{command[0]} failed")
    return os.fsdecode(done.stdout)
