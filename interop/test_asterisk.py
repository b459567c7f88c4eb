"""The recipes of docs/asterisk.md, on a real Asterisk with SIPp for its phones."""

import collections
import csv
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import dpkt
import numpy as np
import pytest

from interop.phones import Phone
from tests.helpers import (
    COMMAND,
    ROOT,
    heard,
    kinds,
    of_type,
    parse,
    program,
    raw,
    wait_until,
)

TAPS = ["AudioSocket", "ARI", "WebSocket"]
CUSTOMER, SECOND_CUSTOMER = "07700900123", "07700900456"
CALL_LIST = "/var/spool/asterisk/calls.csv"
MODULES = """
res_timing_timerfd res_sorcery_config res_sorcery_memory res_sorcery_astdb res_pjproject
res_pjsip res_pjsip_pubsub res_pjsip_session res_pjsip_sdp_rtp res_pjsip_caller_id res_pjsip_refer
res_pjsip_endpoint_identifier_user res_rtp_asterisk chan_pjsip res_rtp_multicast chan_rtp
res_audiosocket app_audiosocket res_http_websocket res_websocket_client chan_websocket res_stasis
res_stasis_answer res_stasis_playback res_stasis_recording res_stasis_snoop res_ari res_ari_model
res_ari_channels res_ari_bridges res_ari_events res_curl pbx_config app_originate app_chanspy
app_queue app_dial app_exec app_stack app_stasis app_userevent bridge_simple bridge_softmix
codec_ulaw cdr_csv func_uuid func_callerid func_channel func_cdr func_strings func_env
func_groupcount func_curl func_jitterbuffer
"""
# The phones and the queue, which a centre has already.
PHONES = "[udp]\ntype=transport\nbind=127.0.0.1:5060\n" + "".join(
    f"[{number}]\ntype=endpoint\ncontext=incoming\nallow=!all,ulaw\ndirect_media=no\naors={number}\n"
    f"send_connected_line=no\n[{number}]\ntype=aor\ncontact=sip:{number}@127.0.0.{host}\n"
    for number, host in ((CUSTOMER, 2), (SECOND_CUSTOMER, 3), ("2042", 4), ("2077", 5))
)
OUTSIDE = "udp and not (src 127.0.0.1 and dst 127.0.0.1)"  # what a mirror port would see
QUEUES = "[support]\nringinuse=yes\nmember => PJSIP/2042\n"


def section(heading):
    text = (ROOT / "docs/asterisk.md").read_text()
    return text.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


class Centre:
    def __init__(self, tap, folder, start, listener):
        self.tap, self.folder, self._start, self._listener = tap, folder, start, listener
        text = (section("The queue") + section(tap)).replace(CALL_LIST, f"{folder}/calls.csv")
        first, *self._commands = "".join(re.findall(r"```sh\n(.*?)```", text, re.S)).splitlines()
        subprocess.run(first, shell=True, check=True)
        self._start_asterisk(re.findall(r"```ini\n; (\S+)\n(.*?)```", text, re.S))
        for command in self._commands[1:]:
            variables, (_, script) = _split(command)
            self._start(sys.executable, ROOT / script, env=os.environ | variables)
            wait_until(lambda: "waiting for calls" in self._output("python"))
        self._tcpdump = start(program("tcpdump"), *"-Z root -i lo -U -w all.pcap".split(), OUTSIDE)
        wait_until(lambda: "listening" in self._output("tcpdump"))

    def monitor(self):
        variables, (_, _, *arguments) = _split(self._commands[0])
        return self._listener(*arguments, "--model", "default", "--workers", 0, env=variables)

    def phone(self, phone, n_calls=1):
        return self._start(*phone.command(self.folder, n_calls))

    def records(self):
        with (self.folder / "cdr-csv/Master.csv").open() as file:
            return [{"from": row[1], "to": row[6], "id": row[-1]} for row in csv.reader(file)]

    def packets(self):
        """Each one's time, sender, destination and payload."""
        time.sleep(1.2)  # tcpdump gets them once a second
        self._tcpdump.terminate()
        self._tcpdump.wait()
        with (self.folder / "all.pcap").open("rb") as file:
            for time_s, frame in dpkt.pcap.Reader(file):
                ip = dpkt.ethernet.Ethernet(frame).data
                yield time_s, (ip.src[3], ip.data.sport), (ip.dst[3], ip.data.dport), ip.data.data

    def _start_asterisk(self, documented):
        folder, unpacked = self.folder, os.environ.get("STREAMEMO_ASTERISK")
        root = Path(unpacked, "root") if unpacked else Path("/")
        places = dict.fromkeys(["etc", "db", "spool", "run", "log", "key", "varlib"], folder)
        places["mod"] = next(root.glob("usr/lib/**/asterisk/modules"))
        places["data"] = root / "usr/share/asterisk"
        files = collections.defaultdict(str)
        files["asterisk.conf"] = "[directories]\n" + "".join(
            f"ast{k}dir => {v}\n" for k, v in places.items()
        )
        files["modules.conf"] = "[modules]\n" + "".join(f"load={m}.so\n" for m in MODULES.split())
        files["logger.conf"] = "[logfiles]\nconsole => notice,warning,error,verbose\n"
        files["cdr.conf"] = "[general]\nenable=yes\n[csv]\nloguserfield=yes\n"
        files |= {"pjsip.conf": PHONES, "queues.conf": QUEUES, "stasis.conf": ""}
        for name, text in documented:
            files[name] += text
        for name, text in files.items():
            (folder / name).write_text(text)
        (folder / "cdr-csv").mkdir()
        asterisk = f"{unpacked}/asterisk" if unpacked else program("asterisk")
        self._start(asterisk, "-C", folder / "asterisk.conf", "-fnvvv")
        wait_until(lambda: "Asterisk Ready" in self._output("asterisk"))

    def _output(self, name):
        return "".join(
            path.read_text(errors="replace") for path in self.folder.glob(f"{name}*.out")
        )


def _split(command):
    """Its variables, and its words."""
    words = command.split()
    return dict(w.split("=") for w in words if "=" in w), [w for w in words if "=" not in w]


@pytest.fixture
def centre(request, tmp_path, start, listener, speech):
    (tmp_path / "caller.ulaw").write_bytes(raw(speech, "ULAW"))
    (tmp_path / "agent.ulaw").write_bytes(
        raw(np.random.default_rng(0).normal(0, 0.01, 80000), "ULAW")
    )
    return Centre(request.param, tmp_path, start, listener)


def agent(number="2042", host=4):
    return Phone(number, f"127.0.0.{host}").answer().play("agent.ulaw", -1)


def caller(number=CUSTOMER, host=2, times=1):
    return Phone(number, f"127.0.0.{host}").dial("800").play("caller.ulaw", times)


@pytest.mark.parametrize("centre", TAPS, indirect=True)
def test_an_alert_names_its_call_through_holds_and_a_transfer(centre):
    monitor = centre.monitor()
    phones = [agent().wait(2).hold(2).wait(5).transfer("2077"), agent("2077", 5).wait_for_bye()]
    phones = [
        centre.phone(phone) for phone in (*phones, caller().wait(5).hold(4).wait(24).hang_up())
    ]
    assert [phone.wait(90) for phone in phones] == [0, 0, 0]
    (end,) = monitor.wait_for("stream_end")
    events = monitor.stop()
    (start,), (alert,) = of_type(events, "stream_start"), of_type(events, "alert")
    tags = {"queue": "support", "customer": CUSTOMER}
    assert (start["tags"], alert["tags"]) == (tags | {"agent": "2042"}, tags | {"agent": "2077"})
    assert (end["duration"], kinds(events)) == (
        pytest.approx(33 if centre.tap == "ARI" else 29, abs=1.5),
        [],
    )
    records = [record for record in centre.records() if record["id"] == alert["call"]]
    assert {(record["from"], record["to"][:10]) for record in records} == {
        (CUSTOMER, "PJSIP/2042"),
        (CUSTOMER, "PJSIP/2077"),
    }

    # The same call, as a mirror port saw it on all three of its legs.
    assert list(centre.packets())
    with (centre.folder / "all.pcap").open("rb") as capture:
        command = [*COMMAND, "listen", "--workers", "0", "--agent-numbers", "800,2000-2499"]
        events = parse(subprocess.run(command, stdin=capture, capture_output=True).stdout.decode())
    starts, (alert,) = of_type(events, "stream_start"), of_type(events, "alert")
    assert [start["role"] for start in starts if start["analysed"]] == ["caller"]
    assert (len({start["call"] for start in starts}), kinds(events)) == (1, [])
    assert (alert["tags"]["customer"], alert["tags"]["agent"]) == (CUSTOMER, "2077")


@pytest.mark.parametrize("centre", TAPS, indirect=True)
def test_no_fault_of_the_monitor_touches_a_call_and_the_tap_comes_back(centre):
    def wait_for_speech(monitor, n_calls):
        n_before = len(monitor.events)
        wait_until(
            lambda: (
                len({u["call"] for u in of_type(monitor.events[n_before:], "utterance")}) == n_calls
            )
        )

    monitor = centre.monitor()
    phones = [
        centre.phone(agent().wait_for_bye(), 2),
        centre.phone(caller(times=-1).wait(70).hang_up()),
    ]
    wait_for_speech(monitor, 1)
    monitor.stop()
    time.sleep(2)
    wait_for_speech(monitor := centre.monitor(), 1)

    monitor.process.send_signal(signal.SIGSTOP)
    time.sleep(2)
    phones.append(centre.phone(caller(SECOND_CUSTOMER, 3, -1).wait(50).hang_up()))
    time.sleep(12)
    monitor.process.send_signal(signal.SIGCONT)
    time.sleep(5)
    wait_for_speech(monitor, 2)

    monitor.kill()
    wait_for_speech(monitor := centre.monitor(), 2)
    assert [phone.wait(90) for phone in phones] == [0, 0, 0]
    ends = monitor.wait_for("stream_end", 2)
    assert {end["call"] for end in ends} == {record["id"] for record in centre.records()}
    assert heard(monitor.events)

    arrivals, invites = collections.defaultdict(list), collections.defaultdict(list)
    for time_s, sender, destination, data in centre.packets():
        if sender[0] == 1 != destination[0] and len(data) == 172:
            arrivals[sender, destination].append(time_s)
        elif b" INVITE\r" in data and {sender[0], destination[0]} in ({1, 2}, {1, 3}):
            invites[max(sender[0], destination[0])].append(time_s)
    gap_s = max(np.diff(times).max() for times in arrivals.values())
    answer_s = max(times[-1] - times[0] for times in invites.values())
    print(f"the longest gap in audio was {gap_s:.3f} s, and the slowest answer {answer_s:.3f} s")
    assert (len(arrivals), gap_s < 0.3, answer_s < 1) == (4, True, True)
