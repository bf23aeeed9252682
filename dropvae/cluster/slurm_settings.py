"""The ``[slurm]`` table."""

import datetime
import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from dropvae.settings import Settings, as_list

# The chain relies on these, so a config cannot add its own.
_OURS = (
    *("array", "dependency", "error", "export", "job-name", "kill-on-invalid-dep", "nodes"),
    *("ntasks", "ntasks-per-node", "output", "signal", "time", "wait", "wrap"),
)


def _minutes(time: Any) -> Any:
    """TOML reads a bare 02:00:00 as a time of day."""
    if not isinstance(time, str | datetime.time):
        return time
    match = re.fullmatch(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)", str(time))
    if not match:
        # Slurm would take "2:00" for two minutes.
        raise ValueError(f"expected [days-]hours:minutes:seconds or whole minutes, got {time!r}")
    days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return (days * 24 + hours) * 60 + minutes + (seconds > 0)


def _one_line(text: str) -> str:
    if not text.strip() or not text.isprintable():
        raise ValueError(f"expected one line of text, got {text!r}")
    return text


def _option(text: str) -> str:
    match = re.fullmatch(r"--([a-z][a-z-]*)(=.+)?", text)
    if not match:
        raise ValueError(f"expected an sbatch option as --name or --name=value, got {text!r}")
    if match[1] in _OURS:
        raise ValueError(f"dropvae sets --{match[1]} itself")
    return text


def _memory(text: str) -> str:
    if not re.fullmatch(r"\d+[MGT]B?", text):
        raise ValueError(f"expected an amount such as '64G', got {text!r}")
    return text.removesuffix("B")


Minutes = Annotated[int, BeforeValidator(_minutes), Field(ge=1, le=365 * 24 * 60)]
Line = Annotated[str, Field(coerce_numbers_to_str=True), AfterValidator(_one_line)]
Memory = Annotated[Line, AfterValidator(_memory)]
Options = Annotated[tuple[Annotated[Line, AfterValidator(_option)], ...], BeforeValidator(as_list)]


class SlurmSettings(Settings):
    """What ``dropvae submit`` asks for. A ``gpu_`` key replaces its namesake for training."""

    account: Line | None = None
    partition: Line | None = None
    time: Minutes = 120
    nodes: int = Field(1, ge=1, le=256)  # for Dask: the stage's own job, and worker jobs
    cores: int = Field(8, ge=1, le=4096)  # on each node
    memory: Memory | None = None  # on each node; default: the site's
    options: Options = ()

    gpus: int | None = Field(None, ge=0, le=64)  # on each node; default: 1 unless train.device=cpu
    gpu_type: Annotated[str, Field(pattern=r"^[\w.-]+$", coerce_numbers_to_str=True)] | None = None
    gpu_nodes: int = Field(1, ge=1, le=256)
    gpu_account: Line | None = None
    gpu_partition: Line | None = None
    gpu_time: Minutes | None = None
    gpu_cores: int | None = Field(None, ge=1, le=4096)
    gpu_memory: Memory | None = None
    gpu_options: Options | None = None

    setup: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()  # shell lines, run as written
    python: Line | None = None  # default: the one that submits
    warning_s: int = Field(120, ge=1, le=65535)  # before the time limit, to stop and continue

    @model_validator(mode="after")
    def _time_to_work(self) -> Self:
        # Slurm may send the warning up to a minute early.
        if min(self.time, self.gpu_time or self.time) * 60 <= self.warning_s + 60:
            raise ValueError(
                f"a job is stopped up to {self.warning_s + 60} s before its time limit, which "
                "leaves it no time to work: raise the time, or lower warning_s"
            )
        return self

    def for_training(self) -> Self:
        names = ("account", "partition", "time", "nodes", "cores", "memory", "options")
        given = {name: getattr(self, f"gpu_{name}") for name in names}
        return self.model_copy(update={k: v for k, v in given.items() if v is not None})
