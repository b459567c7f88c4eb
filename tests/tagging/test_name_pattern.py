from datetime import UTC, datetime
from pathlib import PurePath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamemo.errors import SourceError
from streamemo.tagging.dates import moment_in_name
from streamemo.tagging.name_pattern import NamePattern

LOCAL, IN_UTC = (
    datetime(2026, 3, 4, 9, 5, 7).astimezone(),
    datetime(2026, 3, 4, 9, 5, 7, tzinfo=UTC),
)
USUAL = "{began:%Y%m%d-%H%M%S}_{agent}_{customer}"


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        (USUAL, "d/20260304-090507_7_C_9.WAV.gz", ({"agent": "7", "customer": "C_9"}, LOCAL)),
        ("{agent}_{began:%Y_%m_%d_%H%M%S}", "a_b_2026_03_04_090507.mp3", ({"agent": "a_b"}, LOCAL)),
        ("{began:%Y%m%dT%H%M%S%z}", "20260304T100507+0100.wav", ({}, IN_UTC)),
        ("{began:%s}.{}", "1772615107.42", ({}, IN_UTC)),
        ("{began:%Y/%m/%d}/{Q}/{began:%H%M%S}", "/2026/03/04/x/090507.wav", ({"q": "x"}, LOCAL)),
        ("in-{call}.wav", "IN-17.2.wav", ({"call": "17.2"}, None)),
        (USUAL, "20261304-090507_7_9.wav", None),
        (USUAL, "notes.wav", None),
        ("{a}_{b}", "x_y/z.wav", None),
    ],
)
def test_names(pattern, path, expected):
    assert NamePattern(pattern).read(PurePath(path)) == expected


@pytest.mark.parametrize(
    "pattern",
    [
        "plain",
        "{a",
        "{a}{b}",
        "{began}",
        "{a:%Y}",
        "{began:%Y%d}",
        "{began:%H%M}",
        "{began:%Y%m%d%Q}",
    ],
)
def test_a_pattern_that_cannot_work_is_refused(pattern):
    with pytest.raises(SourceError, match="--name-pattern"):
        NamePattern(pattern)


def test_a_name_that_nearly_fits_in_very_many_ways_is_given_up():
    assert NamePattern("_".join(["{}"] * 16) + "!").read(PurePath("_" * 250)) is None


@given(st.lists(st.text("ab1-é ", min_size=1), min_size=3, max_size=3))
def test_what_was_put_in_a_name_comes_out(values):
    fields, _ = NamePattern("{a}_{b}_{c}").read(PurePath("_".join(values) + ".wav"))
    assert list(fields.values()) == values


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("q-400-5551234-20260304-090507-1772615107.42.wav", LOCAL),
        ("2026-03-04T09:05:07Z.wav", IN_UTC),
        ("20260304T090507Z_7.wav", IN_UTC),
        ("GMT20260304-090507_Recording.m4a", IN_UTC),
        ("20260304-010507-0800.wav", IN_UTC),
        ("20260304-090507-1042.wav", LOCAL),
        ("2026-03-04 09.05.07 PM.wav", LOCAL.replace(hour=21)),
        ("0020260304090507.wav", None),
        ("20990304-090507.wav", None),
    ],
)
def test_a_time_in_a_name_is_found_with_no_pattern(name, expected):
    assert moment_in_name(name) == expected
