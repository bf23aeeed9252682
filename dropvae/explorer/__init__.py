"""Linked views of a study in a Jupyter notebook."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

from dropvae.errors import DropvaeError
from dropvae.store.output import Output

if TYPE_CHECKING:
    from dropvae.explorer.widget import Explorer


def explore(output: Output, runs: Sequence[str]) -> "Explorer":
    """A widget on the encoded snapshots of these runs. It only reads the output folder."""
    if find_spec("anywidget") is None:
        raise DropvaeError(
            "the explorer needs anywidget: install dropvae with its extra, as dropvae[jupyter], "
            "then restart the Jupyter server"
        )
    from dropvae.explorer.widget import Explorer

    return Explorer(output, runs)
