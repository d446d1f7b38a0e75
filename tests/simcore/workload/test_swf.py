import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import simcore
from simcore.workload.clean import clean
from simcore.workload.readers.swf import read_swf

ROWS = [
    "2 160 -1 30.5 3 -1 -1 -1 -1 -1 0 -1 -1 -1 -1 -1 -1 -1",
    "1 100 7 50 3 -1 -1 4 60 -1 0 11 12 -1 13 -1 -1 -1",
    "3 170 0 0 1 -1 -1 1 60 -1 5 11 12 -1 13 -1 -1 -1",
    "4 -1 0 9 1 -1 -1 1 60 -1 1 11 12 -1 13 -1 -1 -1",
]
HEADER = ["; Computer: Århus", "; MaxJobs: 1", "; UnixStartTime: 1000000000", "; TimeZone: 3600", "; MaxProcs: 8", ""]


def read(tmp_path, lines, newline="\n", encoding="utf-8"):
    (tmp_path / "log").write_bytes(newline.join(lines).encode(encoding))
    return simcore.read_workload(tmp_path / "log")


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r", "latin-1")])
def test_fields(tmp_path, newline, encoding):
    workload = read(tmp_path, HEADER + ROWS, newline, encoding)
    columns = workload.jobs[["job_id", "submit", "runtime", "nodes", "requested_time"]]
    assert columns.values.tolist() == [[1, 0, 50, 4, 60], [2, 60, 30.5, 3, 30.5]]
    assert workload.jobs.loc[0, ["wait", "user", "group", "queue"]].tolist() == [7, "11", "12", "13"]
    assert workload.jobs.loc[1, ["wait", "user"]].isna().all()
    assert workload.dropped == {"no submit time": 1, "no positive run time": 1}
    assert (workload.capacity, workload.origin) == (8, 1000003700)


def test_a_header_is_optional(tmp_path):
    workload = read(tmp_path, ROWS)
    assert (workload.format, len(workload), workload.capacity) == ("swf", 2, None)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("5 1 2 3", "line 8 has 4 fields"),
        (ROWS[0].replace("30.5", "30,5"), "line 8, field 4"),
        (ROWS[0].replace("30.5", "inf"), "line 8, field 4"),
        (ROWS[0].replace("160", "nan"), "line 8, field 2"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, message):
    with pytest.raises(simcore.InputError, match=message):
        read(tmp_path, [*HEADER, ROWS[0], row])


FIELD = st.sampled_from(["1", "-1", "0", "7.5", "1e400", "nan", "-1e30", "9" * 20, "", ";", "x", "\n", "1_0"])


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 17), FIELD), max_size=4), st.text(max_size=8))
def test_any_damage_gives_sound_numbers_or_an_input_error(changes, header):
    rows = [row.split() for row in ROWS]
    for row, field, text in changes:
        rows[row][field] = text
    text = f"; MaxProcs: {header}\n; UnixStartTime: 9\n; TimeZoneString: {header}\n" + "\n".join(map(" ".join, rows))
    try:
        workload = clean(read_swf(text.encode()), None)
    except simcore.InputError:
        return
    for name in ("runtime", "nodes", "requested_time"):
        assert (np.isfinite(workload[name]) & (workload[name] > 0)).all()
    assert (np.diff(workload["submit"]) >= 0).all()
