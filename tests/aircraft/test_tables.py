import numpy as np
import pandas as pd
import pytest
import xarray as xr

from dropvae.aircraft.units import convert
from dropvae.errors import InputError
from tests.aircraft.campaign import write_icartt

TIMES = pd.to_datetime(["2020-02-14 17:05:00", "2020-02-14 17:05:01"])


@pytest.mark.parametrize(
    "text",
    [
        "time,z,T\n2020-02-14T17:05:00Z,1200.5,-3.25\n2020-02-14T17:05:01Z,1300,2\n",
        "\ufeffTime;Z (m);T\r\n14.02.2020 17:05:00;1.200,5;-3,25\r\n"
        "14.02.2020 17:05:01;1.300;2\r\n;;\r\n",
        'z and T by time\n\ntime,z,T,\n"Feb 14, 2020 17:05:00","1,200.5",−3.25,\n'
        '"Feb 14, 2020 17:05:01","1,300",2\n',
        "# date\ttime\tz\tT\n2020-02-14\t17:05:00\t1 200.5\t-3.25\n2020-02-14\t17:05:01\t1300\t2\n",
        "time  z  T\n1581699900  1200.5  -3.25\n1581699901  1300  2\n1581699902  -9999  #DIV/0!\n",
    ],
)
def test_csv_as_people_save_it(tmp_path, prepare, text):
    (tmp_path / "flight.csv").write_bytes(text.encode())
    rows = prepare(["z", "T"]).rows
    assert rows[["z", "T"]].to_numpy().tolist() == [[1200.5, -3.25], [1300, 2]]
    assert rows["time"].tolist() == TIMES.tolist()


@pytest.mark.parametrize(
    ("text", "message", "read", "first"),
    [
        ('time,z\n0,"1,200"\n', "line 2: '1,200'.*read.decimal", {"decimal": "."}, ("z", 1200)),
        ("time,z\n0,BDL\n1,5\n", "line 2: 'BDL'.*read.missing", {"missing": "bdl"}, ("z", 5)),
        (
            "time,z\n01/02/2020 10:00,1\n",
            "line 2.*read.time_format",
            {"time_format": "%d/%m/%Y %H:%M"},
            ("time", pd.Timestamp("2020-02-01 10:00")),
        ),
        (
            "time,z\n43875.5,1\n43875.50001,2\n",
            "looks like days",
            {"time_format": "spreadsheet"},
            ("time", pd.Timestamp("2020-02-14 12:00")),
        ),
        ("time,z\ndawn,1\n", "'dawn'", {"time": []}, ("z", 1)),
        ("time,z,é\n0,1,2\n", "read.encoding", {"encoding": "cp1252"}, ("z", 1)),
    ],
)
def test_doubt_stops_the_run_until_a_setting_ends_it(tmp_path, prepare, text, message, read, first):
    (tmp_path / "flight.csv").write_text(text, "cp1252")
    with pytest.raises(InputError, match=message):
        prepare(["z"])
    assert prepare(["z"], read=read).rows[first[0]][0] == first[1]


def test_all_formats_give_the_same_rows(tmp_path, prepare):
    frame = pd.DataFrame({"z": [1.0, 2.0], "T": [np.nan, 5.0]}, TIMES.rename("time"))
    frame.attrs["units"] = {"z": "km"}
    frame.to_parquet(tmp_path / "f.parquet")
    frame.rename(columns={"z": "z [km]"}).to_csv(tmp_path / "f.csv")
    dataset = frame.to_xarray()
    dataset["z"].attrs["units"] = "km"
    dataset.to_netcdf(tmp_path / "f.nc", encoding={"T": {"_FillValue": 1e30}})
    columns = {"z": ("km", [10, 20]), "T": ("K", [np.nan, 5])}
    write_icartt(tmp_path / "f.txt", [61_500, 61_501], columns, scales=[0.1, 1])
    for source in [frame, *tmp_path.iterdir()]:
        rows = prepare({"z": {"units": "m"}, "T": {}}, source).rows
        assert rows[["time", "z", "T"]].to_numpy().tolist() == [[TIMES[1], 2000, 5]], source


def test_seconds_since_midnight_take_their_date_from_the_file_name(tmp_path, prepare):
    time = ("time", [86_399, 0], {"units": "seconds since midnight UTC"})
    xr.Dataset({"z": ("time", [1, 2])}, {"time": time}).to_netcdf(tmp_path / "nav-20200214.nc")
    assert prepare(["z"]).rows["time"].astype(str).tolist() == [
        "2020-02-14 23:59:59",
        "2020-02-15 00:00:00",
    ]


@pytest.mark.parametrize("name", ["f.nc", "f.parquet", "f.ict", "f.csv"])
def test_a_damaged_file_is_named(tmp_path, prepare, name):
    (tmp_path / name).write_bytes(b"\x89\x00 not a table")
    with pytest.raises(InputError, match=name):
        prepare(["z"])


def test_a_column_is_never_guessed(tmp_path, prepare):
    (tmp_path / "f.csv").write_text("O3_a,O3_b,z,z\n1,2,3,4\n")
    for column in ("O3_*", "z"):
        with pytest.raises(InputError, match="could be any"):
            prepare({"v": column})


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ("ft min-1", "m/s", 0.00508),
        ("ppb", "ppbv", 1),
        ("ppmv", "nmol/mol", 1000),
        ("Celsius", "K", 274.15),
        ("deg C", "C", 1),
        ("#/cm3", "m-3", 1e6),
        ("g m-3", "kg/m^3", 1e-3),
        ("mb", "Pa", 100),
        ("Degs", "rad", np.pi / 180),
        ("m-3 mm-1", "m-3 um-1", 1e-3),
        ("per mil", "%", 0.1),
    ],
)
def test_units(source, target, expected):
    assert convert(np.ones(1), source, target) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("source", "target"),
    [("ppm", "g kg-1"), ("deg", "%"), ("m", "s"), ("m (", "m"), ("9**9**9", "m")],
)
def test_units_of_other_things_are_refused(source, target):
    with pytest.raises(ValueError):
        convert(np.ones(1), source, target)
