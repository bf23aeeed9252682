from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dropvae.aircraft.icartt import FileName, parse_header, read_icartt
from dropvae.errors import InputError
from tests.aircraft.campaign import icartt_lines, write_icartt

NAMES = st.from_regex(r"[A-Za-z]\w{0,8}(-1)?", fullmatch=True).filter(str.isascii)
COMMENTS = st.lists(
    st.text(st.characters(exclude_categories=["C", "Zl", "Zp"]), max_size=20), max_size=4
)
FLAGS = st.sampled_from([(-9999, -8888, -7777), (-999999, -888888, -777777), (-99.5, -88, -77)])


@st.composite
def files(draw):
    names = draw(st.lists(NAMES, min_size=1, max_size=5, unique_by=str.casefold))
    shape = {"min_size": len(names), "max_size": len(names)}
    units = draw(st.lists(st.sampled_from(["ft min-1", "%", "ppbv", "#/cm3"]), **shape))
    options = {
        "date": f"{draw(st.dates(pd.Timestamp(0).date(), pd.Timestamp('2100').date())):%Y%m%d}",
        "flags": draw(FLAGS),
        "scales": draw(st.lists(st.sampled_from([1, 0.001, 10]), **shape)),
        "special": draw(COMMENTS),
        "comments": draw(COMMENTS),
        "delimiter": draw(st.sampled_from([",", ", ", "  ,  ", " ", "\t"])),
    }
    raw = np.array([1.5, *options["flags"], -9999.25])
    columns = {name: (unit, raw) for name, unit in zip(names, units, strict=True)}
    return icartt_lines(86_398 + np.arange(5), columns, **options), names, units, options


@given(files(), st.sampled_from(["\n", "\r\n"]), st.sampled_from(["", "\n", "\n\0\n", "\0"]))
@settings(max_examples=40, deadline=None)
def test_what_is_written_is_read(tmp_path_factory, file, newline, ending):
    lines, names, units, options = file
    path = tmp_path_factory.getbasetemp() / "property.ict"
    path.write_bytes((newline.join(lines) + ending).encode())
    columns = read_icartt(path)
    assert columns.date == pd.Timestamp(options["date"])
    assert columns.frame[columns.time].tolist() == list(range(86_398, 86_403))
    for name, unit, scale in zip(names, units, options["scales"], strict=True):
        assert columns.units[name] == unit
        expected = np.array([1.5, np.nan, np.nan, np.nan, -9999.25]) * scale
        np.testing.assert_allclose(columns.frame[name], expected)


@given(files(), st.data())
@settings(max_examples=80, deadline=None)
def test_a_damaged_header_is_whole_or_refused_by_name(file, data):
    lines = file[0]
    at = data.draw(st.integers(0, len(lines) - 6))
    numbers = st.sampled_from(["nan", "inf", "-1", "1e999", "0", "2.5", "99999999999, 1001"])
    lines[at : at + 1] = data.draw(st.lists(st.text(max_size=12) | numbers, max_size=2))
    try:
        header = parse_header(lines, "flight.ict")
    except InputError as error:
        assert str(error).startswith("flight.ict")
    else:
        assert len(header.names) == len(header.units) == len(header.scales) == len(header.flags)


@given(files(), st.sampled_from([-2, -1, 1, 2]))
@settings(max_examples=20, deadline=None)
def test_a_wrong_header_length_is_refused(file, error):
    lines = file[0]
    lines[0] = f"{len(lines) - 5 + error}, 1001"
    with pytest.raises(InputError):
        parse_header(lines, "flight.ict")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (", 1001", ", 2110", "index 2110"),
        ("2020, 02, 14", "2020, 14, 02", "line 7"),
        ("Time_Start, a, b", "Time_Start, b, a", "not in the order"),
        ("1, 2, 4\n", "1, 2\n", "line 22: expected 3 values, got 2"),
        ("1, 2, 4\n", "1, 2, ***\n", r"line 22: '\*\*\*' in column 'b'"),
    ],
)
def test_faults_are_named(tmp_path, old, new, message):
    path = write_icartt(tmp_path / "f.ict", [0, 1], {"a": ("m", [1, 2]), "b": ("m", [3, 4])})
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        read_icartt(path)


def test_file_names_give_platform_revision_and_leg():
    merge = FileName.parse(Path("ACTAMERICA-mrg05-b200_merge_20170130_R3_L2.ict"))
    assert (merge.platform, merge.date, merge.revision, merge.leg) == ("B200", "20170130", 3, 2)
    names = [
        FileName.parse(Path(f"x_HU25_20200214_{r}.ict")) for r in ("RA", "rb", "R0", "R2", "R10")
    ]
    assert sorted(names, key=lambda name: name.revision) == names
    assert len({name.series for name in names}) == 1


def test_every_real_file_reads_as_plain_splitting_does(shared):
    paths = sorted((shared / "aircraft").iterdir())
    assert len(paths) == 9
    for path in paths:
        lines = path.read_text().rstrip("\0\n").splitlines()
        rows = [line.split(",") for line in lines[int(lines[0].split(",")[0]) :]]
        raw = np.array(rows, float)
        expected = np.where(np.isin(raw, [-999999, -888888, -777777]), np.nan, raw)
        np.testing.assert_array_equal(read_icartt(path).frame, expected)
