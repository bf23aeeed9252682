"""The one training loop: data-parallel steps on batches drawn from a window of the data.

Every device holds the same window. Each process reads its share of the incoming rows and the
devices exchange them, so a step's batch and noise do not depend on how many there are.
"""

import signal
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

from dropvae.errors import DropvaeError, InputError, Interrupted
from dropvae.model.checkpoint import Checkpoint, State, Tree
from dropvae.model.feed import Pieces, Stream
from dropvae.model.hosts import from_all_hosts
from dropvae.signals import catching

# (params, rows (row, column), standard normal noise (row, Plan.noise)) -> named (row,) terms.
# The mean of "loss" is minimised; the mean of every term goes into the history.
Loss = Callable[[Tree, jax.Array, jax.Array], dict[str, jax.Array]]

AXIS = "device"
REUSE = 4  # times that a streamed row is drawn, on average, before it leaves the window
FILL_ROWS = 2**20  # bounds the host memory used while the window is first filled


@dataclass(frozen=True)
class Plan:
    """How long to train and on what batches. A round is the steps of one dispatch."""

    steps: int
    batch: int  # rows a step over all devices, drawn from the window with replacement
    round_steps: int
    seed: int = 0
    noise: int = 0  # standard normal numbers for each row
    draws: int = 1  # independent rows that the loss gets side by side, as one wider row
    validate_rounds: int = 1  # rounds from one validation to the next
    patience: int | None = None  # stop after this many validations without gain; keep the best
    window: int = 2**22  # rows
    platform: str | None = None


@dataclass(frozen=True)
class Fit:
    params: Tree  # NumPy arrays
    steps: int
    history: dict[str, list[float]]  # step, validation_error and each term of the loss
    devices: int


def fit(
    loss: Loss,
    params: Tree,
    optimiser: optax.GradientTransformation,
    rows: Pieces,
    plan: Plan,
    *,
    columns: int,
    validate: Callable[[Tree], float],
    on_round: Callable[[State], object] = lambda state: None,
    checkpoint: Checkpoint | None = None,
) -> Fit:
    """Train from ``params``, or from the checkpoint if it belongs to this run.

    ``validate`` gets NumPy weights and returns their error. ``on_round`` sees the state at the
    start and after each round, and may raise to abandon the run. Whatever ends a run, its last
    finite state is in the checkpoint.
    """
    stream = Stream(rows, columns, plan.seed)
    if not stream.cells:
        raise InputError("there is nothing to train on")
    state = State(0, params, jax.device_get(jax.jit(optimiser.init)(params)), params)
    state = checkpoint.resume(state) if checkpoint else state
    if np.ptp(from_all_hosts(state.step)):
        raise DropvaeError("the training processes do not all see the same checkpoint file")
    saved_step, saved_at = state.step, time.monotonic()

    def save() -> None:
        nonlocal saved_step, saved_at
        if checkpoint and state.step > saved_step and jax.process_index() == 0:
            checkpoint.save(state)
        saved_step, saved_at = state.step, time.monotonic()

    done = _finished(state, plan)
    with (
        catching([signal.SIGTERM, signal.SIGUSR1] if checkpoint else []) as caught,
        closing(_rounds(loss, optimiser, stream, plan, state)) as rounds,
    ):
        try:
            on_round(state)
            while not done:
                state = _advance(state, *next(rounds), plan, validate)
                on_round(state)
                done, stop = from_all_hosts(_finished(state, plan), max(caught, default=0)).max(0)
                if stop:
                    save()
                    from_all_hosts(0)  # no process leaves before the first one has saved
                    raise Interrupted(
                        f"{signal.Signals(stop).name} stopped training at step {state.step:,} of "
                        f"{plan.steps:,}; run again to continue from the checkpoint"
                    )
                if checkpoint and time.monotonic() - saved_at >= checkpoint.every_s:
                    save()
        finally:
            save()
    kept = state.params if plan.patience is None else state.best
    return Fit(kept, state.step, state.history, jax.device_count(plan.platform))


def _advance(
    state: State,
    step: int,
    result: tuple[Tree, Tree, dict[str, np.ndarray]],
    plan: Plan,
    validate: Callable[[Tree], float],
) -> State:
    """The state after a round, validated if that is due."""
    params, moments, terms = result
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(result)):
        raise DropvaeError(
            f"the loss became non-finite between steps {state.step:,} and {step:,}, so training "
            "stopped; a lower learning_rate may help"
        )
    state = replace(state, step=step, params=params, moments=moments)
    if step % (plan.round_steps * plan.validate_rounds) and step < plan.steps:
        return state
    error = float(validate(params))
    improved = error < min(state.history.get("validation_error", []), default=np.inf)
    entry = {"step": step, "validation_error": error} | {k: float(v) for k, v in terms.items()}
    history = {name: [*state.history.get(name, []), value] for name, value in entry.items()}
    return replace(state, best=params if improved else state.best, history=history)


def _finished(state: State, plan: Plan) -> bool:
    errors = state.history.get("validation_error", [0.0])
    since_best = len(errors) - 1 - int(np.argmin(errors))
    return state.step >= plan.steps or (plan.patience is not None and since_best >= plan.patience)


def _rounds(
    loss: Loss, optimiser: optax.GradientTransformation, stream: Stream, plan: Plan, state: State
) -> Generator[tuple[int, Tree], None, None]:
    """Yield the step and the (params, moments, mean terms) that each further round ends with."""
    window = _Window(stream, plan, state.step // plan.round_steps)
    run = jax.pmap(_round(loss, optimiser, plan), AXIS, backend=plan.platform)
    carry = state.params, state.moments
    with ThreadPoolExecutor(1, "dropvae-feed") as reader:
        incoming = reader.submit(window.read_next)
        for first in range(state.step, plan.steps, plan.round_steps):
            last = min(first + plan.round_steps, plan.steps)
            result = run(window.rows, *window.replicate((carry, first, last)))
            # The round is only queued so far, so this overlaps with it.
            if window.refill and last < plan.steps:
                window.push(incoming.result(), window.refill)
                incoming = reader.submit(window.read_next)
            carry, terms = jax.tree.map(lambda leaf: np.asarray(leaf)[0], result)
            yield last, (*carry, terms)


def _round(loss: Loss, optimiser: optax.GradientTransformation, plan: Plan) -> Callable[..., Tree]:
    """One device's part in the steps from first to last."""
    devices = jax.device_count(plan.platform)
    share = -(-plan.batch // devices)

    def mine(whole: jax.Array) -> jax.Array:
        padded = jnp.pad(whole, [(0, share * devices - plan.batch)] + [(0, 0)] * (whole.ndim - 1))
        return jax.lax.dynamic_slice_in_dim(padded, jax.lax.axis_index(AXIS) * share, share)

    def objective(params: Tree, rows: jax.Array, noise: jax.Array) -> tuple[jax.Array, Tree]:
        weight = mine(jnp.full(plan.batch, 1 / plan.batch))  # 0 for padding
        terms = {name: (weight * term).sum() for name, term in loss(params, rows, noise).items()}
        return terms["loss"], terms

    def run(window: jax.Array, carry: Tree, first: jax.Array, last: jax.Array) -> Tree:
        def step(number: jax.Array, loop: Tree) -> Tree:
            (params, moments), totals = loop
            key = jax.random.fold_in(jax.random.key(np.uint32(plan.seed)), number)
            bits = mine(jax.random.bits(key, (plan.batch, plan.draws + plan.noise), jnp.uint32))
            rows = window[bits[:, : plan.draws] % len(window)].reshape(share, -1)
            noise = jax.scipy.special.ndtri(((bits[:, plan.draws :] >> 9) + 0.5) / 2**23)
            gradient, terms = _sum_devices(jax.grad(objective, has_aux=True)(params, rows, noise))
            updates, moments = optimiser.update(gradient, moments, params)
            totals = jax.tree.map(jnp.add, totals, terms)
            return (optax.apply_updates(params, updates), moments), totals

        row, noise = jnp.tile(window[:1], plan.draws), jnp.zeros((1, plan.noise))
        names = jax.eval_shape(loss, carry[0], row, noise)
        totals = dict.fromkeys(names, jnp.float32(0))
        # Unlike a scan, this needs no second compilation for a short last round.
        carry, totals = jax.lax.fori_loop(first, last, step, (carry, totals))
        return carry, {name: total / (last - first) for name, total in totals.items()}

    def _sum_devices(tree: Tree) -> Tree:
        if devices == 1:
            return tree
        # psum adds in an order that depends on how the devices are spread over hosts.
        flat, unravel = ravel_pytree(tree)
        return unravel(jax.lax.all_gather(flat, AXIS).sum(axis=0))

    return run


class _Window:
    """A ring of consecutive stream positions on every device, moved on once a round."""

    def __init__(self, stream: Stream, plan: Plan, rounds_done: int) -> None:
        self._stream = stream
        self._size = size = min(plan.window, stream.cells)
        wanted = max(1, min(plan.round_steps * plan.batch // REUSE, size // 4))
        self.refill = wanted if stream.cells > size else 0
        self._end = rounds_done * self.refill
        devices = jax.devices(plan.platform)
        self._devices = len(devices)
        self._local = jax.local_device_count(plan.platform)
        self._before = sum(device.process_index < jax.process_index() for device in devices)

        def put(ring: jax.Array, part: jax.Array, slot: jax.Array, count: jax.Array) -> jax.Array:
            rows = jax.lax.all_gather(part, AXIS, tiled=True)
            offset = jnp.arange(len(rows))
            slots = jnp.where(offset < count, (slot + offset) % size, size + offset)
            return ring.at[slots].set(rows, mode="drop", unique_indices=True)

        self._put = jax.pmap(put, AXIS, backend=plan.platform, donate_argnums=0)
        empty = jax.pmap(
            lambda _: jnp.zeros((size, stream.columns), jnp.float32), backend=plan.platform
        )
        self.rows = empty(self.replicate(0))
        for start in range(0, size, FILL_ROWS):
            count = min(FILL_ROWS, size - start)
            self.push(self._read(count), count)

    def replicate(self, tree: Tree) -> Tree:
        return jax.tree.map(lambda leaf: np.stack([leaf] * self._local), tree)

    def read_next(self) -> np.ndarray:
        return self._read(self.refill)

    def push(self, parts: np.ndarray, count: int) -> None:
        self.rows = self._put(self.rows, parts, *self.replicate((self._end % self._size, count)))
        self._end += count

    def _read(self, count: int) -> np.ndarray:
        """This process's (device, row, column) share of the next ``count`` rows."""
        share, local = -(-count // self._devices), self._local
        start = self._end + self._before * share
        stop = min(start + local * share, self._end + count)
        return self._stream.read(start, stop, local * share).reshape(
            local, share, self._stream.columns
        )
