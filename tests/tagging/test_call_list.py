from datetime import UTC, datetime
from pathlib import PurePath

import pytest

from streamemo.errors import SourceError
from streamemo.tagging.call_columns import Entry
from streamemo.tagging.call_list import CallList
from streamemo.tagging.dates import DateOrder

LOCAL, IN_UTC = datetime(2026, 3, 4, 15, 5).astimezone(), datetime(2026, 3, 4, 15, 5, tzinfo=UTC)
CLEAN = "file,began,agent\na.wav,2026-03-04 15:05,Köln 7\n"
A = PurePath("/calls/a.wav")


@pytest.fixture
def read(tmp_path):
    def read(text, order=None, encoding="utf-8"):
        (tmp_path / "list.csv").write_bytes(text.encode(encoding))
        return CallList(tmp_path / "list.csv", order)

    return read


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN.replace(",", ";").replace("\n", "\r\n"), "cp1252"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        ("Calls of Wednesday\n\n" + CLEAN.replace("\n", "\n,,\n") + CLEAN, "utf-8"),
        ("Recording File,Start Time,agent\nC:\\rec\\A.WAV,2026-03-04 15:05,Köln 7", "utf-8"),
        ("Recording URL,Date,Time,agent\nhttp://r/a.mp3?s=1,4.3.2026,3:05 PM,Köln 7", "utf-8"),
        ("Call ID,calldate,agent\nA,2026-03-04T15:05,Köln 7", "utf-8"),
    ],
)
def test_however_it_was_saved(read, text, encoding):
    assert read(text, encoding=encoding).find(None, A) == Entry({"agent": "Köln 7"}, LOCAL)


@pytest.mark.parametrize(
    ("cell", "order", "expected"),
    [
        ("04/03/2026 15:05", DateOrder.DMY, LOCAL),
        ("3/4/26 3:05 PM", DateOrder.MDY, LOCAL),
        ("2026/03/04 15:05", DateOrder.DMY, LOCAL),
        ("04/03/2026 15:05\nb.wav,13/03/2026", None, LOCAL),
        ("03/04/2026 15:05\nb.wav,03/13/2026", None, LOCAL),
        ("04-Mar-26 15:05", None, LOCAL),
        ("46085.6284722", None, LOCAL),
        ("1772636700", None, IN_UTC),
        ("2026-03-04 16:05 UTC+1", None, IN_UTC),
        ("2026-03-04 15:05 UTC", None, IN_UTC),
        ("4.3.2026 15.05", None, LOCAL),
        ("07:05:00 PST 2026-03-04", None, IN_UTC),
        ("", None, None),
    ],
)
def test_dates(read, cell, order, expected):
    assert read(f"file,start\na.wav,{cell}", order).find(None, A).began == expected


@pytest.mark.parametrize(
    ("headings", "cells", "expected"),
    [
        ("Date;Start", "2026-03-04;15:05:00", LOCAL),
        ("Date;Time", "2026-03-04 00:00:00;15:05", LOCAL),
        *[("Date;Time", f"04.03.26;{time}", LOCAL) for time in ("15.05.00", "15h05", "150500")],
        ("Date;Time", "46085;0,628472222", LOCAL),
        ("Date;Call Time;Start Time", "2026-03-04;00:03:25;15:05", LOCAL),
        ("Date;Start Time (UTC)", "2026-03-04;2026-03-04 15:05", IN_UTC),
    ],
)
def test_a_date_and_a_time_in_columns_of_their_own(read, headings, cells, expected):
    assert read(f"file;{headings}\na.wav;{cells}").find(None, A) == Entry({}, expected)


def test_a_phone_systems_own_habits(read):
    listed = read(
        "Report type:,Recording\nSid,Recording,Start,Team,Ref,dst,Disposition\n"
        "17.0,Yes,2026-03-04 15:05,NA,12.000,101,ANSWERED\n"
        "17.0,Yes,2026-03-04 15:06,,,102,NO ANSWER\nTotals,,2 calls\n"
    )
    tags = {"Team": "NA", "Ref": "12.000", "dst": "101", "Disposition": "ANSWERED"}
    assert listed.find(None, PurePath("/17.0.wav")) == Entry(tags, LOCAL)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,start\na.wav,04/03/2026 15:05", "line 2: .*--date-order"),
        ("file,start\na.wav,13/03/2026\nb.wav,03/14/2026", "line 3: .*day"),
        ("file,start\na.wav,15:05", "line 2: '15:05' is not a date"),
        ("file,start\na.wav,2026-03-04 15:05 IST", "is not a date"),
        ("file,start\na.wav,26-03-04 15:05", "year in full"),
        ("file,date,time\na.wav,2026-03-04,noonish", "'noonish' is not"),
        ('file,agent\na.wav,"x\nb.wav,y\n', "line 2: a quote"),
        ("file,agent\na.wav,x,y", "line 2: more cells"),
        ("file,Agent,agent\n", "two columns"),
        ("name,agent\na.wav,x", "`file` or a `call`"),
    ],
)
def test_what_is_unclear_is_refused(read, text, cause):
    with pytest.raises(SourceError, match=cause):
        read(text)


def test_files_with_one_name_go_by_their_folders_and_a_tie_gives_no_tags(read):
    listed = read("path,agent\nmon/a.wav,1\ntue/a.wav,2\nmon/b.wav,3\n")
    found = [listed.find(None, PurePath(p)) for p in ("/tue/a.wav", "/wed/a.wav", "/tue/b.wav")]
    assert [entry and entry.parameters["agent"] for entry in found] == ["2", None, "3"]


def test_a_row_is_not_given_to_a_namesake_next_door_nor_by_its_own_number(read, tmp_path):
    for name in ("mon", "tue"):
        (tmp_path / name).mkdir()
    listed = read("id,file,agent\n1,mon/2.wav,x\n2,mon/1.wav,y\n")
    assert listed.find(None, tmp_path / "mon/1.wav").parameters["agent"] == "y"
    assert listed.find(None, tmp_path / "tue/1.wav") is None


def test_rows_that_are_added_are_found_even_after_a_faulty_one(read):
    listed = read("Calls\ncall,agent,queue\nx,1.0,q\n")

    def add(text):
        with listed.path.open("a") as file:
            file.write(text)
        listed.refresh()

    add("y,2")
    add("2,q\nX,3,\n")
    with pytest.raises(SourceError, match="line 6: more cells"):
        add('z,4,a,b\nz,"4\nw,5,q\n')
    found = [listed.find(call, None) for call in "xyzw"]
    assert [e and tuple(e.parameters.values()) for e in found] == [
        ("3", "q"),
        ("22", "q"),
        None,
        ("5", "q"),
    ]
    listed.path.write_text("call,agent\nv,6\n")
    listed.refresh()
    assert (listed.find("x", None), listed.find("v", None).parameters) == (None, {"agent": "6"})
