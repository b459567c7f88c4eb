import re
import shlex
from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from rich.cells import cell_len

from streamemo import Alert, Notice, StreamStart, Utterance
from streamemo.status import Meter
from streamemo.views.dashboard.screen import Dashboard
from tests.helpers import COMMAND, posix_only, wait_until

CHANCES = {"anger": 0.38, "neutral": 0.32, "sadness": 0.3}


def stream(name, emotion="neutral", tags=None, **stamp):
    start = StreamStart(
        source="s", codec="mulaw", sample_rate=8000, model="m", priors=CHANCES, analysed=True
    )
    start = replace(start, tags=tags or {}, analysed=stamp.get("role") != "agent")
    chances = CHANCES if emotion == "uncertain" else dict.fromkeys(CHANCES, 0.0) | {emotion: 1.0}
    fields = {
        "confidence": max(chances.values()),
        "baseline_ready": False,
        "baseline_progress": 0.4,
        "score": 0.49,
    }
    utterance = Utterance(start=2, end=6, emotion=emotion, probabilities=chances, **fields)
    return [
        replace(event, **{"stream": name, "time": datetime.now(UTC)} | stamp)
        for event in (start, utterance)[: 1 + start.analysed]
    ]


def screen(events, size=(80, 24), keys=(), **options):
    board = Dashboard("log: here", **options)
    board.write(events)
    for key in keys:
        board.render(*size)
        board.press(key)
    return board.render(*size).plain.split("\n")


def test_one_stream_reads_without_colour():
    lines = screen(
        stream("call.wav", "uncertain"), meters=lambda: {"call.wav": Meter(7, -12, True)}
    )
    for fact in ("call.wav", "0:07", "██░ ●", "uncertain (anger)", " 0.4", "·??·"):
        assert fact in lines[2]
    for fact in ("learning their calm voice", "A anger", "32%", "Recent", "log: here", "q quit"):
        assert fact in "\n".join(lines)


def test_alerts_come_first_then_anger_and_keys_select():
    events = [e for n in range(500) for e in stream(f"call-{n}", "anger" if n == 77 else "neutral")]
    events.append(Alert(stream="call-400", rule="r", emotion="anger", at=6, text="t"))
    resets = []
    lines = screen(events, keys=["down", "b"], reset_baseline=resets.append)
    assert "500 live   1 ALERTING" in lines[0]
    assert [line[2:].split()[0] for line in lines[2:5]] == ["call-400", "call-77", "call-0"]
    assert lines[2].endswith("ALERT")
    assert any(line.startswith("── call-77") for line in lines)
    assert resets == ["call-77"]


def floor():
    """Thirty calls, each with an agent's side, and one agent whose caller is elsewhere."""
    events = stream("alone", role="agent")
    for n in range(30):
        tags = {"customer": f"C{n}", "queue": "sales" if n % 10 else "quotes", "agent": f"1{n:02}"}
        events += stream(f"af4e:outbound#{n}", call=f"af4e{n}", role="agent")
        events += stream(
            f"af4e:inbound#{n}",
            "anger" if n == 7 else "neutral",
            tags,
            call=f"af4e{n}",
            role="caller",
        )
    return events


def test_a_call_has_one_row_which_its_tags_name():
    lines = screen(floor())
    assert ("30 live" in lines[0], "of 30" in lines[0]) == (True, True)
    assert lines[2].startswith("> 107 · sales · C7 ")
    assert any(line.startswith("── agent 107, queue sales, customer C7") for line in lines)
    assert not re.search(r"\bok\b|baseline|outbound", "\n".join(lines))


def test_each_part_of_a_long_name_gets_some_room():
    tags = {"agent": "The night shift's lead", "queue": "deliveries", "customer": "+442079460004"}
    assert screen(stream("s", tags=tags))[2].startswith("> The … · deli… · …60004 ")


def test_typing_after_a_slash_filters_the_rows_but_not_the_count_of_alerts():
    events = [*floor(), Alert(stream="af4e:inbound#7", rule="r", emotion="anger", at=6, text="t")]
    keys = [*"/Queue=quotex", "backspace", "enter"]
    lines = screen(events, keys=keys)
    assert ("1 ALERTING" in lines[0], "3 match" in lines[0]) == (True, True)
    assert [line[2:5] for line in lines[2:6]] == ["100", "110", "120", " ag"]
    assert "No call matches" in screen(events, keys="/zzz")[2]
    assert screen(events, keys=[*keys, "escape"])[2].startswith("> 107")


def test_agents_alone_do_not_pass_for_an_idle_line():
    assert "only agents" in screen(stream("alone", role="agent"))[0]


def test_calls_of_a_dead_monitor_do_not_stay_live():
    lost = Notice(kind="node_lost", message="m", node="b", id="run2-lost")
    events = [*stream("x", node="a", id="run1-1"), *stream("x", node="b", id="run2-1"), lost]
    lines = screen(events + stream("old", time=datetime.now(UTC) - timedelta(hours=1)))
    assert "1 live   NODE LOST: b" in lines[0]
    assert ["lost" in line for line in lines[2:5]] == [False, True, True]
    restarted = screen(events + stream("y", node="b", id="run3-1"))
    assert "NODE LOST" not in restarted[0]
    assert ["lost" in line for line in restarted[2:5]] == [False, False, True]


@given(st.text() | st.just("[red]\x1b[2J\u202e:smile:"), st.integers(20, 200), st.integers(5, 60))
def test_any_name_stays_text_and_the_picture_fits(name, width, height):
    lines = screen(
        [
            *stream(name, call=name),
            *stream("s", tags={"agent": name, name: name}),
            Notice(kind="k", message=name),
        ],
        (width, height),
    )
    assert len(lines) == height
    assert all(line.isprintable() and cell_len(line) <= width for line in lines)


def test_markup_is_shown_as_typed():
    assert "[red]x[/]" in screen(stream("[red]x[/]"))[2]


@posix_only
def test_a_short_file_leaves_its_result_on_the_terminal(tmux, call, tmp_path):
    listen = shlex.join([*COMMAND, "listen", str(call), "--model", "classic", "--no-log"])
    tmux("new-session", "-d", "-x", "80", "-y", "24", f"{listen}; echo done; sleep 60")
    wait_until(lambda: "done" in tmux("capture-pane", "-p"))
    assert "1 ended" in tmux("capture-pane", "-p")


@posix_only
def test_on_a_terminal_with_audio_on_standard_input(tmux, call, tmp_path):
    listen = shlex.join([*COMMAND, "listen", "--model", "classic", "--realtime"])
    script = (
        f"cat {call} | {listen}; echo status $?; stty -a | tr ' ' '\\n' | grep icanon; sleep 60"
    )
    tmux("new-session", "-d", "-x", "80", "-y", "24", "-c", tmp_path, script)
    wait_until(lambda: "learning their calm voice" in tmux("capture-pane", "-p"))
    assert "log: streamemo-events.jsonl" in tmux("capture-pane", "-p")
    tmux("send-keys", "b")
    wait_until(lambda: "learnt afresh" in tmux("capture-pane", "-p"))
    tmux("send-keys", "/qé")
    wait_until(lambda: "filter: qé" in tmux("capture-pane", "-p"))
    tmux("send-keys", "Enter", "q")
    wait_until(lambda: "status 0\nicanon" in tmux("capture-pane", "-p"))
    assert tmux("display", "-p", "#{alternate_on} #{cursor_flag}") == "0 1\n"
    assert "shutdown" in (tmp_path / "streamemo-events.jsonl").read_text()


def test_a_call_that_is_not_being_analysed_does_not_look_calm():
    shed = Notice(stream="b", kind="audio_dropped", message="m", at=7.0)
    events = [*stream("a"), *stream("b"), shed, stream("b")[1]]  # its last utterance comes after
    lines = screen(events, meters=lambda: {"b": Meter(15, -12, False)})
    assert "1 NOT ANALYSED" in lines[0]
    for fact in ("> b", "audio dropped", "xxxx", "53%"):
        assert fact in lines[2]
    assert "0:08 not analysed" in "".join(lines)
