"""The recording server, with Kamailio as its proxy and rtpengine as its source of SRTP."""

import json
import re
import socket
import time

from tests.helpers import (
    analyse,
    heard,
    kinds,
    of_type,
    program,
    raw,
    rtp_stream,
    wait_until,
)
from tests.siprec_sender import Session, Trunk, audio_line, offer
from tests.sources.test_siprec import sipp

KAMAILIO = """#!KAMAILIO
log_stderror=yes
children=1
auto_aliases=no
listen=udp:127.0.0.1:5070
listen=tcp:127.0.0.1:5070
loadmodule "tm"
loadmodule "sl"
loadmodule "rr"
loadmodule "pv"
loadmodule "siputils"
request_route {
    if (has_totag()) {
        if (!loose_route()) exit;
    } else {
        record_route();
        $du = "sip:127.0.0.1:5060;transport=tcp";
    }
    t_relay();
}
"""


def is_bound(port):
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect(("127.0.0.1", port))
        probe.settimeout(0.1)
        probe.send(b"\r\n\r\n")
        try:
            probe.recv(1)
        except OSError as error:
            return isinstance(error, TimeoutError)
        return True


def test_sipp_through_kamailio_from_udp_to_tcp(start, listener, tmp_path):
    server = listener("siprec://:5060", "--roles", "caller,agent", "--workers", 0)
    (tmp_path / "kamailio.cfg").write_text(KAMAILIO)
    start(program("kamailio"), "-DD", "-f", "kamailio.cfg", "-Y", tmp_path, "-w", tmp_path)
    wait_until(lambda: is_bound(5070))
    sipp(tmp_path, 5070)
    (end,) = server.wait_for("stream_end", reason="hangup", call="by-sipp", role="caller")
    assert (round(end["duration"]), kinds(server.stop())) == (1, [])


def ask_rtpengine(**command):
    with socket.socket(type=socket.SOCK_DGRAM) as control:
        control.settimeout(10)
        control.sendto(f"{time.time_ns()} {json.dumps(command)}".encode(), ("127.0.0.1", 2223))
        return json.loads(control.recv(65535).partition(b" ")[2])["sdp"]


def test_rtpengine_writes_the_offer_takes_the_answer_and_encrypts(
    start, listener, default, call, speech
):
    server = listener("siprec://:5060", "--model", "default", "--roles", "caller,agent")
    flags = "--config-file=none -f -E -t -1 -i 127.0.0.1 -n 127.0.0.1:2223 -m 40000 -M 40100"
    start(program("rtpengine"), *flags.split())
    wait_until(lambda: is_bound(2223))
    names = {"call-id": "c", "from-tag": "a"}
    secure = {"transport-protocol": "RTP/SAVP", "DTLS": "off", "ICE": "remove"}
    sdp = ask_rtpengine(
        command="offer", sdp=offer(audio_line(1, 6000), audio_line(2, 6002)), **names, **secure
    )
    session = Session(Trunk(5060))
    answer = session.invite(sdp).text.partition("\r\n\r\n")[2]
    assert answer.count("a=crypto:") == 2
    relayed = ask_rtpengine(command="answer", sdp=answer, **names, **{"to-tag": "b"})
    port = int(re.search(r"m=audio (\d+) RTP/AVP", relayed)[1])
    server.send(rtp_stream(raw(speech, "ULAW")), port)
    time.sleep(1)
    session.ask("BYE")
    server.wait_for("stream_end", reason="hangup")
    events = server.stop()
    assert (heard(events), kinds(events)) == (heard(analyse(default, call)), [])
    assert len(of_type(events, "alert")) == 1
