import numpy as np
import pandas as pd

from dropvae.aircraft.comparison import compare
from dropvae.aircraft.config import Search
from dropvae.aircraft.search import run_searches
from dropvae.aircraft.study import AircraftStudy
from dropvae.cluster.pool import Pool
from dropvae.model.reductions import Recipe


class KnownScores:
    """Wider encoders, longer training and a penalty of 10 are better."""

    training = np.zeros((100, 3))

    def __call__(self, name, fits):
        errors = (1 / sum(r.encoder) + 1 / r.epochs + abs(r.penalty - 10) for _, r in fits)
        return [{"mse": error} for error in errors]

    seed = 0


def test_hyperband_drops_poor_trials_early_and_the_grid_follows_it():
    search = Search(trials=40, penalties=(0.1, 10, 100), thresholds=(0, 1), epochs=90)
    searched = run_searches(KnownScores(), 2, Recipe(), search)
    trials = pd.DataFrame(searched.hyperband)
    assert len(trials) == 40 and set(trials["epochs"]) == {10, 30, 90}
    for side in ("encoder", "decoder"):
        assert set(trials[side].map(len)) == {1, 2, 3, 4, 5}
        assert trials[side].explode().between(1, 100).all()
    assert searched.recipe.encoder == max(trials["encoder"], key=sum)
    assert (searched.recipe.penalty, len(searched.loss_grid)) == (10, 6)


def test_searches_run_on_dask_resume_and_never_see_test_rows(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 3)), columns=list("abc"))
    study = AircraftStudy(
        {
            "output": tmp_path,
            "files": frame,
            "variables": list("abc"),
            "autoencoder": {"encoder": [], "decoder": [], "epochs": 30},
            "search": {"penalties": [0, 1], "thresholds": [-1], "components": [2]},
            "cluster": {"workers": 1, "dashboard_port": 0},
        }
    )
    selection = study.prepare()
    with Pool(study.config.cluster) as pool:
        first = compare(selection, study.config, pool)
        assert first.searched.recipe.penalty == 1  # with 0, nothing is learnt
        assert [fit["components"] for fit in first.searched.sweep] == [2]
        first.model.save(tmp_path / "model")

        lost, *kept = (tmp_path / "fits").iterdir()
        lost.unlink()
        inodes = [path.stat().st_ino for path in kept]
        assert compare(selection, study.config, pool).searched == first.searched
        assert lost.exists() and [path.stat().st_ino for path in kept] == inodes

    selection.rows.loc[first.is_test, list("abc")] += 100
    with Pool(study.config.cluster) as pool:
        again = compare(selection, study.config, pool)
        assert not pool.started
    assert (again.searched, again.model.key) == (first.searched, first.model.key)
    assert again.errors("autoencoder").mean() > 10 * first.errors("autoencoder").mean()
