import os
import signal
from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import numpy as np
import optax
import pytest

from dropvae.errors import DropvaeError, Interrupted
from dropvae.model.checkpoint import Checkpoint
from dropvae.model.feed import ArrayPieces
from dropvae.model.trainer import Plan, fit

ROWS = np.arange(4000, dtype="f4")[:, None] / 4000
PLAN = Plan(steps=45, batch=50, round_steps=10, noise=1, window=500)


def to_mean(params, rows, noise):
    return {"loss": (params["w"] - rows[:, 0] - 0.01 * noise[:, 0]) ** 2}


def train(loss=to_mean, plan=PLAN, validate=lambda params: params["w"], **options):
    start, optimiser = {"w": np.float32(5)}, optax.sgd(0.01, momentum=0.5)
    pieces = ArrayPieces(ROWS, 10)
    return fit(loss, start, optimiser, pieces, plan, columns=1, validate=validate, **options)


def test_steps_follow_the_closed_form():
    result = fit(
        lambda params, rows, noise: {"loss": (params["w"] - rows[:, 0]) ** 2},
        {"w": np.float32(5)},
        optax.sgd(0.01),
        ArrayPieces(np.ones((7, 1))),
        PLAN,
        columns=1,
        validate=lambda params: 0,
    )
    assert result.params["w"] == pytest.approx(1 + 4 * 0.98**45, rel=1e-5)
    assert result.history["step"] == [10, 20, 30, 40, 45]
    assert result.history["loss"][-1] == pytest.approx(16 * np.mean(0.98 ** np.r_[80:90:2]), 1e-4)


def test_batches_mix_sorted_data_and_the_window_passes_over_all_of_it():
    def tally(params, rows, noise):
        # With SGD at rate 1, the weights count how often each row was drawn.
        drawn = -200 * params[jnp.round(rows[:, 0] * 4000).astype(int)]
        return {"loss": drawn, "row": rows[:, 0], "noise": noise[:, 0], "power": noise[:, 0] ** 2}

    plan = Plan(steps=320, batch=200, round_steps=10, noise=1, window=500)
    pieces, counts = ArrayPieces(ROWS, 10), np.zeros(4000, "f4")
    result = fit(tally, counts, optax.sgd(1), pieces, plan, columns=1, validate=lambda _: 0)
    assert result.params.sum() == pytest.approx(320 * 200)
    assert (result.params.reshape(400, 10).sum(axis=1) > 0).all()
    assert np.abs(np.array(result.history["row"]) - 0.5).max() < 0.15
    assert np.mean(result.history["noise"]) == pytest.approx(0, abs=0.02)
    assert np.mean(result.history["power"]) == pytest.approx(1, abs=0.03)


def test_early_stopping_keeps_the_best_weights():
    plan = Plan(steps=1000, batch=50, round_steps=10, noise=1, patience=3)
    result = train(plan=plan, validate=lambda params: abs(params["w"] - 2))
    errors = result.history["validation_error"]
    assert result.steps == 10 * (np.argmin(errors) + 1 + 3) < 1000
    assert abs(result.params["w"] - 2) == pytest.approx(min(errors))


@pytest.fixture(scope="module")
def undisturbed():
    return train()


def press_control_c():
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("disturb", "error"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGUSR1), Interrupted),
        (press_control_c, KeyboardInterrupt),
    ],
)
def test_an_interrupted_run_resumes_where_it_was(tmp_path, undisturbed, disturb, error):
    checkpoint, steps = Checkpoint(tmp_path / "state", "key"), []
    with pytest.raises(error):
        train(checkpoint=checkpoint, on_round=lambda state: state.step == 20 and disturb())
    # Outside the main thread, where signal handlers cannot be set.
    with ThreadPoolExecutor() as threads:
        resumed = threads.submit(
            train, checkpoint=checkpoint, on_round=lambda s: steps.append(s.step)
        )
    assert resumed.result() == undisturbed
    assert steps == [20, 30, 40, 45]


def test_checkpoints_are_periodic_and_foreign_or_damaged_ones_are_not_resumed(
    tmp_path, undisturbed
):
    path, written = tmp_path / "state", []
    train(
        plan=Plan(steps=30, batch=5, round_steps=10, noise=1),
        checkpoint=Checkpoint(path, "other", every_s=0),
        on_round=lambda _: written.append(path.exists()),
    )
    assert written == [False, False, True, True]
    assert train(checkpoint=Checkpoint(path, "key")) == undisturbed
    path.write_bytes(path.read_bytes()[:-3])
    assert train(checkpoint=Checkpoint(path, "key")) == undisturbed


def test_a_non_finite_loss_stops_training_and_keeps_the_last_good_state(tmp_path):
    def fragile(params, rows, noise):
        return {"loss": to_mean(params, rows, noise)["loss"] + 1e-9 * jnp.log(params["w"] - 2)}

    checkpoint, states = Checkpoint(tmp_path / "state", "key"), []
    with pytest.raises(DropvaeError, match="non-finite between steps 20 and 30"):
        train(fragile, checkpoint=checkpoint, on_round=states.append)
    kept = checkpoint.resume(states[0])
    assert (kept.step, kept.params) == (20, states[-1].params)
