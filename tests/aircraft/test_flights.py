import numpy as np
import pandas as pd
import pytest

from dropvae.aircraft.icartt import read_icartt
from dropvae.errors import InputError
from tests.aircraft.campaign import write_icartt


@pytest.fixture
def write(tmp_path):
    def write(name, time, units="m", time_name="Time_Start", interval=1, **columns):
        columns = {k: (units, np.broadcast_to(v, len(time))) for k, v in columns.items()}
        date = name.split("_")[2]
        write_icartt(
            tmp_path / f"{name}.ict",
            time,
            columns,
            date=date,
            time_name=time_name,
            interval=interval,
        )

    return write


def test_only_the_latest_revision_counts(write, prepare):
    for revision, value in (("RA", 1), ("R2", 2), ("R10", 3)):
        write(f"nav_HU25_20200214_{revision}", range(value, 9), z=value)
    selection = prepare(["z"])
    assert selection.rows["z"].tolist() == [3] * 6
    assert sorted(selection.files.values()) == ["read", "superseded", "superseded"]


def test_a_day_and_its_legs_count_once(write, prepare):
    first, second = np.arange(100, 110), np.arange(9000, 9010)
    write("nav_HU25_20200214_R0", np.r_[first, second], z=0)
    write("nav_HU25_20200214_R1_L1", first, z=1)
    write("NAV_hu25_20200214_R0_L2", second, z=0)
    write("gas_HU25_20200214_R0", np.r_[first, second], co=np.arange(20))
    rows = prepare(["z", "co"]).rows
    assert rows["flight"].tolist() == ["HU25 20200214 L1"] * 10 + ["HU25 20200214 L2"] * 10
    assert rows["z"].tolist() == [1] * 10 + [0] * 10
    assert rows["co"].tolist() == list(range(20))


def test_two_aircraft_on_one_day_stay_apart(write, prepare):
    write("X-mrg05-b200_merge_20200214_R0", range(3), z=1)
    write("X-mrg05-c130_merge_20200214_R0", range(3), z=2)
    assert prepare(["z"]).removed["kept"].to_dict() == {"B200 20200214": 3, "C130 20200214": 3}


def test_repeated_and_unordered_times(write, prepare):
    write("nav_HU25_20200214_R0", [86_401, 86_399, 86_400, 86_400, 86_401], z=[3, 1, 2, 2, 5])
    selection = prepare(["z"])
    assert selection.rows["z"].tolist() == [1, 2, 4]
    assert selection.rows["time"][1] == pd.Timestamp("2020-02-15")
    assert selection.removed["repeated"].sum() == 2


@pytest.mark.parametrize(("name", "offset"), [("Time_mid", 0.5), ("Time_mid", 0), ("Time_Stop", 1)])
@pytest.mark.parametrize("order", [["z", "w", "t"], ["t", "w", "z"]])
def test_stamps_of_one_second_meet(write, prepare, name, offset, order):
    second = np.arange(10, 15)
    write("a_HU25_20200214_R0", second + offset, time_name=name, t=second)
    write("b_HU25_20200214_R0", second, z=second)
    write("c_HU25_20200214_R0", 10 + np.arange(100) / 20, w=np.repeat(second, 20))
    rows = prepare(order).rows
    assert rows["t"].tolist() == rows["z"].tolist() == second.tolist()
    np.testing.assert_allclose(rows["w"], second, atol=0.5 if offset == 0 else 0)


def test_the_slowest_instrument_sets_the_clock(write, prepare):
    fast = np.where(np.arange(20) == 3, np.nan, np.arange(20))
    write("a_HU25_20200214_R0", range(20), z=fast)
    write("b_HU25_20200214_R0", [0, 5, 10, 15], interval=5, co=[1, 2, 3, 4])
    assert prepare(["z", "co"]).rows["z"].tolist() == [7 / 4, 7, 12, 17]
    assert prepare(["z", "co"], read={"interval_s": 10}).rows["co"].tolist() == [1.5, 3.5]


def test_units_are_converted_or_both_are_named(write, prepare):
    write("nav_HU25_20200214_R0", [0], "m s-1", w=1)
    write("nav_HU25_20200215_R0", [0], "ft min-1", w=1000)
    assert prepare(["w"]).rows["w"].tolist() == pytest.approx([1, 5.08])
    for units in ("K", "none"):
        write("nav_HU25_20200216_R0", [0], units, w=1)
        with pytest.raises(InputError, match=r"in .*20200216_R0.* but in 'm s-1' in .*20200214"):
            prepare(["w"])


def test_plain_tables_are_joined_or_stacked(tmp_path, prepare):
    time = np.arange(4)
    pd.DataFrame({"time": time, "z": time}).to_csv(tmp_path / "nav.csv")
    pd.DataFrame({"time": time + 1, "co": time + 1}).to_csv(tmp_path / "gas.csv")
    rows = prepare(["z", "co"]).rows
    assert rows["z"].tolist() == rows["co"].tolist() == [1, 2, 3]

    pd.DataFrame({"time": time, "z": time + 10}).to_csv(tmp_path / "other.csv")
    (tmp_path / "same again.csv").write_bytes((tmp_path / "other.csv").read_bytes())
    assert prepare(["z"]).removed["kept"].to_dict() == {"nav": 4, "other": 4, "same again": 0}
    with pytest.raises(InputError, match="cannot tell which"):
        prepare(["z", "co"])


def test_instruments_may_share_a_variable(prepare):
    frames = [pd.DataFrame({"time": ["10:00", "10:01"], "z": [1, 2], n: [3, 4]}) for n in "ab"]
    assert prepare(["z", "a", "b"], frames).rows["time_s"].tolist() == [36_000, 36_060]


def test_a_column_or_a_long_pause_tells_flights_apart(prepare):
    frame = pd.DataFrame({"Flight": [7.0, 7.0, 8.0], "time": [0, 1, 0], "z": [1, 1, 2]})
    assert prepare(["z"], frame).removed["kept"].to_dict() == {"7": 2, "8": 1}
    times = pd.Timestamp("2020-02-14") + pd.to_timedelta([0, 1, 2, 90_000, 90_001], "s")
    assert prepare(["z"], pd.DataFrame({"z": 1}, times)).removed["kept"].tolist() == [3, 2]


def test_a_misspelt_column_is_named(write, prepare):
    write("nav_HU25_20200214_R0", [0], ALTP=1)
    with pytest.raises(InputError, match=r"altitude: 'ALPT'.*'ALTP'"):
        prepare({"altitude": "ALPT"})


def test_real_vertical_speeds_are_never_mixed(shared, prepare, tmp_path):
    source = shared / "aircraft" / "ACTAMERICA-mrg05-c130_merge_20160828_R3.ict"
    metric = read_icartt(source, ["VerticalSpeed"]).frame["VerticalSpeed"].dropna().to_numpy()
    # The real files in ft min-1 have only flags in this column, so one with values is added.
    feet = {"VerticalSpeed": ("ft min-1", [1000])}
    write_icartt(tmp_path / "nav_HU25_20200214_R0.ict", [0], feet)
    selection = prepare(["VerticalSpeed"], [shared / "aircraft", tmp_path])
    assert selection.units == {"VerticalSpeed": "m s-1"}
    speeds = selection.rows["VerticalSpeed"]
    np.testing.assert_allclose(speeds[: len(metric)], metric)
    assert speeds.iloc[-1] == pytest.approx(5.08)
