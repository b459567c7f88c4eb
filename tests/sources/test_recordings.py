"""Files as real encoders write them, and as crashes and `cat` leave them."""

import gzip
import re
import subprocess
from functools import cache

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from streamemo.errors import CorpusError, SourceError
from streamemo.training.corpus.clips import Clip
from tests.helpers import (
    DEMO,
    RATE,
    analyse,
    ffmpeg,
    heard,
    kinds,
    listen,
    of_type,
    program,
    raw,
    roles_of,
)

LENGTH_S = 12
# A name, and what ffmpeg is told. With `-` it writes to a pipe, and so cannot finish its header.
ENCODINGS = {
    "a.wav": "",
    "gsm.wav": "-c:a libgsm_ms",
    "g722.wav": "-ar 16000 -c:a g722",
    "g726.wav": "-c:a g726",
    "a.flac": "",
    "piped.flac": "-f flac -",
    "a.mp3": "-ar 44100",
    "vbr.mp3": "-q:a 4 -f mp3 -",
    "a.ogg": "",
    "flac.ogg": "-c:a flac",
    "speex.ogg": "-c:a libspeex",
    "a.opus": "",
    "a.m4a": "-movflags faststart",
    "a.aac": "",
    "a.webm": "",
    "piped.webm": "-f webm -",
    "a.wma": "",
    "a.aiff": "",
    "a.au": "",
    "a.caf": "",
    "a.w64": "",
}
HEADERLESS = {
    "a.ulaw": "-f mulaw",
    "A.ALAW": "-f alaw",
    "a.sln": "-f s16le",
    "a.sln16": "-ar 16000 -f s16le",
    "a.g722": "-ar 16000 -f g722",
    "a.gsm": "-f gsm",
}


@pytest.fixture(scope="module")
def encoded(call, tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoded")

    @cache
    def encode(name):
        flags = ["-i", call, "-t", LENGTH_S, *(ENCODINGS | HEADERLESS)[name].split()]
        if flags[-1] == "-":
            return ffmpeg(*flags)
        ffmpeg(*flags, folder / name)
        return (folder / name).read_bytes()

    return encode


@pytest.fixture
def read(classic, tmp_path):
    def read(name, data, **options):
        (tmp_path / name).write_bytes(data)
        return analyse(classic, tmp_path / name, **options)

    return read


def duration_s(events):
    (end,) = of_type(events, "stream_end")
    return end["duration"]


@pytest.mark.parametrize("name", ENCODINGS | HEADERLESS)
def test_listen_and_training_read_each_kind_whole(encoded, read, tmp_path, name):
    events, original = read(name, encoded(name)), read("original.wav", encoded("a.wav"))
    assert (duration_s(events), kinds(events)) == (pytest.approx(LENGTH_S, abs=0.3), [])
    assert events[-1]["speech_time"] == pytest.approx(original[-1]["speech_time"], abs=0.7)
    samples, rate = Clip(tmp_path / name, "anger").read()
    assert len(samples) / rate == pytest.approx(duration_s(events), abs=0.001)


@pytest.mark.parametrize("name", ENCODINGS)
def test_parts_joined_with_cat_are_one_recording(encoded, read, name):
    events = read(name, encoded(name) * 3)
    assert (duration_s(events), kinds(events)) == (pytest.approx(3 * LENGTH_S, abs=0.9), [])


@pytest.mark.parametrize("name", ENCODINGS)
def test_a_file_that_is_cut_off_gives_what_it_has_and_says_so(encoded, read, tmp_path, name):
    events = read(name, encoded(name)[: len(encoded(name)) * 7 // 10])
    assert (duration_s(events), kinds(events)) == (pytest.approx(8, abs=2), ["truncated"])
    assert len(heard(events)) >= 2
    with pytest.raises(CorpusError, match="cut off"):
        Clip(tmp_path / name, "anger").read()
    samples, rate = Clip(tmp_path / name, "anger", start_s=1, end_s=3).read()
    assert len(samples) == 2 * rate


@pytest.mark.parametrize("name", ["piped.flac", "vbr.mp3", "a.ogg", "a.m4a", "piped.webm", "a.wma"])
def test_reading_goes_on_past_damage_and_says_so(encoded, read, name):
    data = bytearray(encoded(name))
    data[len(data) // 4 : len(data) // 3] = bytes(len(data) // 3 - len(data) // 4)
    events = read(name, data)
    assert (kinds(events), heard(events)[-1][1] > 8) == (["truncated"], True)


@pytest.mark.parametrize("kind", ["amr-nb", "vox"])
def test_what_sox_writes(call, classic, speech, tmp_path, kind):
    path = tmp_path / f"a.{kind.removesuffix('-nb')}"
    subprocess.run([program("sox"), "-V0", call, "-t", kind, path], check=True)
    events = analyse(classic, path)
    assert duration_s(events) == pytest.approx(len(speech) / RATE, abs=0.1)
    assert len(heard(events)) == len(heard(analyse(classic, call)))


def test_an_mp3_may_begin_with_junk_or_in_mid_frame_and_any_file_may_be_gzipped(encoded, read):
    for data in (
        bytes(700) + encoded("a.mp3"),
        encoded("vbr.mp3")[333:],
        gzip.compress(encoded("a.flac")),
    ):
        events = read("no extension", data)
        assert (duration_s(events), kinds(events)) == (pytest.approx(LENGTH_S, abs=1), [])


@pytest.mark.parametrize("name", ["a.flac", "vbr.mp3", "a.ogg", "g722.wav"])
def test_a_pipe_gives_what_the_file_does(encoded, read, name):
    assert heard(listen(stdin=encoded(name))) == heard(read(name, encoded(name))) != []


def test_parts_of_different_kinds(encoded, read):
    untagged = encoded("vbr.mp3")[encoded("vbr.mp3").index(b"\xff") :]
    events = read("a", encoded("a.flac") + encoded("a.ogg") + encoded("a.wav") + untagged)
    assert (duration_s(events), kinds(events)) == (pytest.approx(4 * LENGTH_S, abs=0.5), [])


@pytest.mark.parametrize("name", ["a.aiff", "a.flac", "vbr.mp3", "a.ogg"])
def test_what_follows_a_recording_and_cannot_be_read_is_not_passed_over(encoded, read, name):
    assert kinds(read(name, encoded(name) + encoded("a.m4a"))) == ["truncated"]


def test_files_in_a_row_on_a_pipe_are_streams_in_a_row(encoded):
    ends = of_type(listen(stdin=encoded("a.wav") * 2), "stream_end")
    assert [(end["stream"], end["duration"]) for end in ends] == [("stdin", 12), ("stdin#2", 12)]


@given(st.sampled_from(list(ENCODINGS)), st.integers(0, 3000), st.binary(min_size=1, max_size=8))
def test_any_damage_gives_audio_or_a_clear_error(encoded, tmp_path_factory, name, at, junk):
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(encoded(name)[:at] + junk + encoded(name)[at + len(junk) :])
    try:
        samples, _ = Clip(path, "anger").read()
    except CorpusError as error:
        assert re.search("damaged|cut off|unreadable|changes", str(error))  # noqa: PT017
    else:
        assert len(samples) > RATE * (LENGTH_S - 2)


def test_two_audio_tracks_and_playlists_are_refused(call, read, tmp_path):
    ffmpeg("-i", call, "-map", "0", "-map", "0", two := tmp_path / "two.mka")
    with pytest.raises(SourceError, match="2 audio tracks"):
        read("two.mka", two.read_bytes())
    with pytest.raises(SourceError, match="unknown format"):
        read("list.wav", b"ffconcat version 1.0\nfile two.mka\n")


def test_a_clip_that_ends_far_past_its_file_is_refused(call, speech):
    length_s = len(speech) / RATE
    assert len(Clip(call, "anger", start_s=1, end_s=length_s + 0.5).read()[0]) == len(speech) - RATE
    with pytest.raises(CorpusError, match="ends at 2500 s"):
        Clip(call, "anger", start_s=1, end_s=2500).read()


def test_g711_under_the_wrong_law_is_put_right(read, speech):
    events = read("a.ulaw", raw(speech, "ALAW"))
    assert (heard(events), kinds(events)) == (
        heard(read("a.alaw", raw(speech, "ALAW"))),
        ["wrong_format"],
    )


@pytest.fixture(scope="module")
def sides():
    return soundfile.read(DEMO, dtype="float32")[0].T


def stereo(tmp_path, name, *channels):
    soundfile.write(tmp_path / name, np.stack(channels, 1), RATE)
    return tmp_path / name


@pytest.mark.parametrize(
    ("roles", "streams", "notices"),
    [
        ("caller", [("caller", True), (None, False)], []),
        (["agent", "caller"], [("agent", False), ("caller", True)], []),
        ("agent", [("agent", False), (None, False)], ["unknown_role"]),
        ((), [(None, True), (None, True)], ["roles_unknown"]),
    ],
)
def test_once_a_call_has_roles_a_channel_with_none_is_not_analysed(
    classic, roles, streams, notices
):
    events = analyse(classic, DEMO, roles=roles)
    assert (roles_of(events), kinds(events)) == (streams, notices)


@pytest.mark.parametrize("roles", ["caller,agent", "agent,caller"])
@pytest.mark.parametrize(
    ("name", "gains"), [("a.wav", [1]), ("a.wav", [1, 1]), ("a.wav", [1, -1]), ("a.mp3", [1, 0.7])]
)
def test_one_mix_is_mixed_however_many_channels_hold_it(
    classic, sides, tmp_path, roles, name, gains
):
    path = stereo(tmp_path, name, *(gain * sides.mean(0) for gain in gains))
    assert roles_of(analyse(classic, path, roles=roles)) == [("mixed", True)]


def test_a_copy_may_be_late_and_quieter_and_have_a_recorders_beep(classic, sides, tmp_path):
    mix = sides.mean(0)
    beeps = 0.2 * np.sin(np.arange(len(mix))) * (np.arange(len(mix)) % (5 * RATE) < RATE // 4)
    path = stereo(tmp_path, "a.wav", mix, 0.4 * np.roll(mix, 1) + beeps)
    assert roles_of(analyse(classic, path, roles="caller,agent")) == [("mixed", True)]


def test_sides_that_leak_into_each_other_stay_apart(classic, sides, tmp_path):
    path = stereo(tmp_path, "a.wav", *(sides + 0.15 * sides[::-1]))
    assert roles_of(analyse(classic, path, roles="caller,agent")) == [
        ("caller", True),
        ("agent", False),
    ]


def test_two_sides_that_begin_with_the_same_announcement_stay_apart(classic, sides, tmp_path):
    path = stereo(tmp_path, "a.wav", *(np.concatenate([sides[1], side]) for side in sides))
    apart = [("caller", True), ("agent", False)]
    assert roles_of(analyse(classic, path, roles="caller,agent")) == apart
    assert roles_of(listen("--roles", "caller,agent", stdin=path.read_bytes())) == [
        ("mixed", True),
        *apart,
    ]


def test_a_callers_channel_that_is_silent_says_so(classic, sides, tmp_path):
    path = stereo(tmp_path, "a.wav", 0 * sides[0], sides.mean(0))
    assert kinds(analyse(classic, path, roles="caller,agent")) == ["no_audio"]
