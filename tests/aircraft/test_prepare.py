import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dropvae.aircraft.config import Variable
from dropvae.aircraft.prepare import Scale, split_flights, split_rows
from dropvae.aircraft.study import AircraftStudy
from dropvae.errors import ConfigError, InputError

SHARES = (0.7, 0.1, 0.2)


def test_each_step_counts_what_it_removes(prepare):
    frame = pd.DataFrame(
        {
            "time": np.arange(8) * 60,
            "leg": [1, 200, 201, 201, 201, 201, 201, 201],
            "ss": np.float32([0.4, 0.4, 0.3, 0.5, 0.6, np.nan, 0.4, 0.4]),
            "d": [2, 2, 4, 6, 2, 2, np.nan, 2],
        }
    )
    variables = {"r": {"column": "d", "factor": 0.5}, "ss": {"keep": [0.3, 0.5], "fit": False}}
    ground = {"column": "leg", "modulo": 100, "minutes": 1}
    selection = prepare(variables, frame, takeoff_landing=ground)
    assert selection.rows["r"].tolist() == [2, 3]
    assert selection.removed.iloc[0].to_dict() == {
        "read": 8,
        "repeated": 0,
        "take-off and landing": 3,
        "ss outside 0.3 to 0.5": 1,
        "r missing": 1,
        "ss missing": 1,
        "kept": 2,
    }
    assert selection.availability.iloc[0].tolist() == [7 / 8, 7 / 8]
    with pytest.raises(InputError, match="no row is left after the step 'ss outside 7 to 8'"):
        prepare({"ss": {"keep": [7, 8]}}, frame.dropna())


def test_box_cox_matches_scipy_and_is_undone():
    values = np.random.default_rng(0).lognormal(5, 1, 500)
    scale = Scale.fit("ccn", values, Variable(column="x", transform="box-cox"))
    expected = stats.boxcox(values)[0]
    np.testing.assert_allclose(
        scale.apply(values), (expected - expected.min()) / expected.std(), atol=1e-4
    )
    np.testing.assert_allclose(scale.undo(scale.apply(values)), values)
    with_zeros = Scale.fit("ccn", np.r_[0, values], Variable(column="x", transform="box-cox"))
    assert np.isfinite(with_zeros.apply(np.array([0, -50.0]))).all()


def test_binarising_includes_the_threshold_and_a_constant_is_named():
    variable = Variable(column="x", binarise=2e-6)
    values = np.array([0, 1.9e-6, 2e-6, 1e-3])
    assert Scale.fit("lwc", values, variable).apply(values).tolist() == [0, 0, 2, 2]
    with pytest.raises(InputError, match=r"'lwc' is constant .* after binarising"):
        Scale.fit("lwc", values[:2], variable)


def test_splits():
    assert pd.Series(split_rows(1000, SHARES, 0)).value_counts().to_dict() == {
        "train": 700,
        "test": 200,
        "validation": 100,
    }
    flight, tested = pd.Series(np.repeat(list("abcdefghij"), 5)), []
    for fold in range(5):
        part = split_flights(flight, SHARES, 0, fold)
        assert pd.Series(part).groupby(flight).nunique().max() == 1
        assert (part == "train").mean() == 0.7
        tested += set(flight[part == "test"])
    assert sorted(tested) == list("abcdefghij")
    with pytest.raises(InputError, match="needs 3 flights"):
        split_flights(flight[:10], SHARES, 0)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("variables.a.colum=x", "did you mean 'column'"),
        ("variables.a.keep=[2, 1]", "lowest, highest"),
        ("variables.time=t", "reserved"),
        ("components=3", "more than the 2 variables"),
        ("split.shares=[70, 10, 20]", "sum to 1"),
        ('views=[{colour="c"}]', "'c' is not among"),
        ("les=out", "either files or les"),
        ("files=3", "expected a file"),
    ],
)
def test_bad_settings_are_named(override, message):
    with pytest.raises(ConfigError, match=message):
        AircraftStudy({"output": "o", "files": "f", "variables": {"a": {}, "b": {}}}, [override])
