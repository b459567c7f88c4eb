"""Only the caller is heard. `benchmarks/disturbed.py` has the figures on real calls."""

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from streamemo import Levels, Monitor
from streamemo.training.corpus.clips import Clip
from streamemo.training.extraction.simulated_line import SimulatedLine
from tests.helpers import (
    DEMO,
    RATE,
    analyse,
    bye,
    heard,
    kinds,
    monitor_events,
    of_type,
    raw,
    rtp_stream,
    speech_level,
)

CALM_S, ANGRY_END_S = 12, 25


@pytest.fixture(scope="module")
def calm(speech):
    return speech[: CALM_S * RATE]


@pytest.fixture(scope="module")
def angry(speech):
    return speech[CALM_S * RATE : ANGRY_END_S * RATE]


def silence(duration_s):
    return np.zeros(duration_s * RATE, np.float32)


def below(other, caller, decibels):
    """The other voice, repeated to the caller's length."""
    gain = speech_level(caller) / speech_level(other) * 10 ** (-decibels / 20)
    return np.resize(other, len(caller)) * gain


def spoken(events, length):
    """Whether each sample is within an utterance."""
    marks = np.zeros(length, bool)
    for u in of_type(events, "utterance"):
        marks[round(u["start"] * RATE) : round(u["end"] * RATE)] = True
    return marks


def assert_only_the_caller_is_heard(events, model, caller, from_s=0):
    clean = spoken(monitor_events(model, caller), len(caller))
    marks = spoken(events, len(caller))
    assert of_type(events, "alert") == []
    assert marks[clean].mean() >= 0.95
    assert (marks & ~clean)[from_s * RATE :].sum() < 0.25 * clean.sum()


def test_anger_far_below_the_caller_is_ignored(default, calm, angry):
    caller = np.concatenate([calm, silence(30), calm])
    assert of_type(monitor_events(default, np.append(calm, np.tile(angry, 2))), "alert")
    events = monitor_events(default, caller + below(angry, caller, 25))
    assert_only_the_caller_is_heard(events, default, caller)


def test_it_is_ignored_even_if_it_comes_before_the_caller_has_spoken(default, calm, angry):
    caller = np.concatenate([silence(14), calm, silence(20)])
    events = monitor_events(default, caller + below(angry, caller, 25))
    assert_only_the_caller_is_heard(events, default, caller, from_s=15)
    assert max(u["score"] for u in of_type(events, "utterance")) <= 0.75


def test_ignoring_talk_gives_a_notice(default, calm, angry):
    events = monitor_events(default, np.concatenate([calm, silence(1), below(angry, calm, 30)]))
    assert kinds(events) == ["background_talk"]


@pytest.mark.parametrize("silence_s", [0, 30])
def test_a_faint_caller_who_is_alone_still_alerts(default, calm, angry, silence_s):
    """The alert waits until the opening is over, or else until the stream is."""
    samples = np.concatenate([calm[-4 * RATE :], angry, silence(silence_s)]) / 30
    monitor = Monitor(default, RATE)
    early, late = monitor.feed(samples[: 17 * RATE]), monitor.feed(samples[17 * RATE :])
    last = monitor.close()
    counts = [sum(event.type == "alert" for event in part) for part in (early, late, last)]
    assert counts == ([0, 1, 0] if silence_s else [0, 0, 1])
    assert last[-1].alerts == 1


def test_a_second_voice_ten_decibels_quieter_is_heard(default, calm, angry):
    agent = np.tile(soundfile.read(DEMO, dtype="float32")[0][:, 1], 2)
    second = np.append(calm, angry)
    second *= speech_level(agent) / speech_level(calm) * 10**-0.5
    events = monitor_events(default, np.append(agent, second))
    alone = spoken(monitor_events(default, second), len(second))
    assert spoken(events, len(agent) + len(second))[len(agent) :][alone].mean() >= 0.95
    assert len(of_type(events, "alert")) == 1


def test_calm_talk_is_still_heard_after_shouting(default, calm, angry):
    samples = np.concatenate([calm / 12, np.tile(angry, 6), calm / 12])
    after = [
        u for u in heard(monitor_events(default, samples)) if u[0] > len(samples) / RATE - CALM_S
    ]
    assert len(after) == len(heard(monitor_events(default, calm)))


def test_a_caller_who_becomes_far_quieter_is_heard_again(classic, calm):
    events = monitor_events(classic, np.append(calm, np.tile(calm, 11) / 16))
    last = [u for u in heard(events) if u[0] > 11 * CALM_S]
    assert len(last) == len(heard(monitor_events(classic, calm)))


@pytest.mark.parametrize("offset", [0.08, -0.3])
@pytest.mark.parametrize("name", ["default", "classic"])
def test_a_dc_offset_hides_nothing(request, name, speech, offset):
    model = request.getfixturevalue(name)
    clean, shifted = (of_type(monitor_events(model, speech + x), "utterance") for x in (0, offset))
    assert [u["emotion"] for u in shifted] == [u["emotion"] for u in clean]
    assert [u["end"] for u in shifted] == pytest.approx([u["end"] for u in clean], abs=0.1)


@pytest.fixture(scope="module")
def echoing(calm, angry):
    """A calm caller, an agent who starts to shout, and the caller with that echo."""
    caller = np.concatenate([silence(26), calm, silence(13)])
    agent = np.concatenate([calm, silence(1), angry, silence(CALM_S), angry])
    return caller, agent, caller + np.roll(agent, round(0.12 * RATE)) / 4


def test_the_agents_channel_rejects_an_echo_that_is_not_far_below(default, echoing, tmp_path):
    caller, agent, mixed = echoing
    assert of_type(monitor_events(default, mixed), "alert")
    soundfile.write(tmp_path / "call.wav", np.column_stack((mixed, agent)), RATE)
    events = analyse(default, tmp_path / "call.wav", roles="caller,agent")
    assert_only_the_caller_is_heard(events, default, caller)
    assert {u["role"] for u in of_type(events, "utterance")} == {"caller"}


def test_echo_is_rejected_when_the_sides_come_apart_to_several_workers(listener, default, echoing):
    caller, agent, mixed = echoing
    sides = "rtp://:0?role=caller&call=c", "rtp://:0?role=agent&call=c"
    monitor = listener(*sides, "--model", "default", "--workers", 2)
    packets = [rtp_stream(raw(x, "ULAW"), ssrc=n) for n, x in enumerate((mixed, agent))]
    for n in (0, 1):
        monitor.send(packets[n][:5], monitor.ports[n])
    monitor.wait_for("stream_start", 2)
    for n in (1, 0):
        monitor.send([*packets[n][5:], *[bye(n)] * (n == 0)], monitor.ports[n])
    monitor.wait_for("stream_end", role="caller")
    assert_only_the_caller_is_heard(monitor.stop(), default, caller)


def test_a_quiet_caller_who_talks_over_a_loud_agent_is_no_echo(default, speech):
    agent, monitor = Levels(RATE), Monitor(default, RATE)
    agent.feed(np.resize(speech[3 * RATE : 11 * RATE], len(speech)))
    monitor.ignore_echo_of(agent)
    plain = Monitor(default, RATE)
    assert monitor.feed(speech / 5) == plain.feed(speech / 5)


@settings(max_examples=10)
@given(cuts=st.lists(st.integers(0, 40 * RATE), max_size=60))
def test_what_is_ignored_does_not_depend_on_chunks(classic, echoing, angry, cuts):
    _, agent, mixed = (samples[11 * RATE :] for samples in echoing)
    mixed = mixed + below(angry[RATE:], mixed, 28) + 0.05

    def events(cuts):
        levels, monitor, found = Levels(RATE), Monitor(classic, RATE), []
        monitor.ignore_echo_of(levels)
        for sent, received in zip(np.split(agent, cuts), np.split(mixed, cuts), strict=True):
            levels.feed(sent)
            found += monitor.feed(received)
        return found + monitor.close()

    assert events(sorted(cuts)) == events([])


@pytest.mark.parametrize("rate", [8000, 22050])
def test_levels_keep_their_place_over_gaps_and_hours(rate):
    levels, tone = Levels(rate), 0.1 * 2**0.5 * np.sin(np.arange(3 * rate))
    for _ in range(100):
        levels.feed(tone * 0)
    levels.gap(7200)
    levels.feed(tone)
    assert levels.from_time(7499.94, 4) == pytest.approx([-85, -85, -20, -20], abs=0.1)
    assert levels.from_time(7502.94, 4)[[0, 3]] == pytest.approx([-20, -85], abs=0.1)


def test_a_knock_does_not_make_the_caller_seem_far_away(default, speech):
    quiet, knocked = speech / 8, speech / 8
    knocked[round(3.75 * RATE) :][:320] += 0.7 * np.random.default_rng(0).choice([-1, 1], 320)
    clean, events = monitor_events(default, quiet), monitor_events(default, knocked)
    assert len(heard(events)) == len(heard(clean))
    assert len(of_type(events, "alert")) == 1


def test_known_background_stays_ignored_over_long_silence_and_a_hold(default, calm, angry):
    caller = np.concatenate([calm, silence(10), calm, silence(100)])
    mixed = caller + below(angry, caller, 25)
    first, second = Monitor(default, RATE), Monitor(default, RATE)
    events = first.feed(mixed) + first.close()
    second.resume(first, pause_s=5)
    events += second.feed(mixed[-30 * RATE :]) + second.close()
    assert max(event.end for event in events if event.type == "utterance") < 35
    assert not any(event.type == "alert" for event in events)


def test_short_replies_as_the_agent_stops_are_no_echo(classic, data):
    def read(corpus, pattern, gain):
        for path in sorted(data(corpus).glob(pattern))[:80]:
            samples = SimulatedLine().transmit(*Clip(path, "").read(), np.random.default_rng(0))[0]
            yield gain * samples

    agent, caller = np.zeros((2, 700 * RATE), np.float32)
    turns = zip(read("emodb", "audio/*N?.flac", 1), read("turev", "audio/*", 0.2), strict=False)
    for number, (question, reply) in enumerate(turns, 1):
        end = 8 * number * RATE
        agent[end - len(question) : end] = question
        caller[end - (number % 9) * RATE // 10 :][: len(reply)] = reply
    levels, monitor, plain = Levels(RATE), Monitor(classic, RATE), Monitor(classic, RATE)
    levels.feed(agent)
    monitor.ignore_echo_of(levels)
    assert monitor.feed(caller) == plain.feed(caller)
