"""What the commands that take a config share."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

F = TypeVar("F", bound=Callable[..., None])


def config_command(function: F) -> F:
    """Give a command the CONFIG argument and ``--set``, passed as ``config`` and ``overrides``."""
    config = click.argument("config", type=click.Path(path_type=Path))
    overrides = click.option(
        "--set",
        "overrides",
        multiple=True,
        metavar="KEY=VALUE",
        help="Override a setting, as in --set train.seed=1.",
    )
    return config(overrides(function))
