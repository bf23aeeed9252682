"""A training run's state in one file, and the signals that ask for it to be saved."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy

from dropvae.files import write_bytes
from dropvae.progress import log

FORMAT = 1
Tree = Any  # nested containers of arrays


@dataclass(frozen=True)
class State:
    """All that the rest of a run depends on. Data order and noise follow from the step."""

    step: int
    params: Tree
    moments: Tree  # the optimiser's
    best: Tree  # the weights at the lowest validation error so far
    history: dict[str, list[float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Checkpoint:
    """A file that is resumed only by a run with the same key."""

    path: Path
    key: str
    every_s: float = 30.0

    def save(self, state: State) -> None:
        leaves = jax.tree.leaves((state.params, state.moments, state.best))
        arrays = {str(i): np.array(leaf, order="C") for i, leaf in enumerate(leaves)}
        header = {"format": FORMAT, "key": self.key, "step": state.step, "history": state.history}
        write_bytes(self.path, safetensors.numpy.save(arrays, {"dropvae": json.dumps(header)}))

    def resume(self, fresh: State) -> State:
        """The saved state, or ``fresh`` if there is none of this run."""
        if not self.path.exists():
            return fresh
        blanks, layout = jax.tree.flatten((fresh.params, fresh.moments, fresh.best))
        try:
            with safetensors.safe_open(self.path, "numpy") as file:
                header = json.loads((file.metadata() or {})["dropvae"])
                if (header["format"], header["key"]) != (FORMAT, self.key):
                    log.info(f"{self.path} is of other data or settings; training starts afresh")
                    return fresh
                leaves = [file.get_tensor(str(i)) for i in range(len(blanks))]
        except (safetensors.SafetensorError, KeyError, ValueError) as error:
            log.warning(f"{self.path} is damaged ({error}); training starts afresh")
            return fresh
        log.info(f"resuming training at step {header['step']:,}")
        params, moments, best = jax.tree.unflatten(layout, leaves)
        return State(header["step"], params, moments, best, header["history"])
