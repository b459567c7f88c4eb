"""SIPp as a caller or an agent. A phone's part is a list of steps."""

from tests.helpers import program

_SDP = """Content-Type: application/sdp
Content-Length: [len]

v=0
o=- 1 {version} IN IP4 [local_ip]
s=-
c=IN IP4 [local_ip]
t=0 0
m=audio [rtpstream_audio_port] RTP/AVP 0
a={direction}"""
_CONTACT = "Contact: <sip:[$own]@[local_ip]:[local_port]>"
_EMPTY = "Content-Length: 0\n"
_KEEP = '<ereg regexp=".*" search_in="hdr" header="{}:" assign_to="{}"/>'


def _send(*lines, repeats=False):
    text = "\n".join(lines)
    return f"<send{' retrans="500"' * repeats}><![CDATA[\n{text}\n]]></send>"


def _ok(body=_EMPTY, tag=""):
    echoed = "[last_Via:]", "[last_From:]", f"[last_To:]{tag}", "[last_Call-ID:]", "[last_CSeq:]"
    return _send("SIP/2.0 200 OK", *echoed, _CONTACT, body)


class Phone:
    def __init__(self, number, host):
        self._number, self._host, self._steps, self._sequence = number, host, [], 0

    def dial(self, number):
        self._names = (
            "<sip:[$own]@[local_ip]>;tag=[pid]",
            f"<sip:{number}@127.0.0.1>[peer_tag_param]",
        )
        return self._invite("sendrecv", f"sip:{number}@127.0.0.1")

    def answer(self):
        self._names = "[$to];tag=[pid]", "[$from]"
        kept = _KEEP.format("From", "from") + _KEEP.format("To", "to")
        self._steps += [f'<recv request="INVITE" rrs="true"><action>{kept}</action></recv>']
        self._steps += [_ok(_SDP.format(version=0, direction="sendrecv"), ";tag=[pid]")]
        self._steps += ['<recv request="ACK"/>', '<Reference variables="from,to"/>']
        return self

    def play(self, name, times=1):
        return self._stream(f"{name},{times},0")

    def wait(self, seconds):
        self._steps.append(f'<pause milliseconds="{round(1000 * seconds)}"/>')
        return self

    def hold(self, seconds):
        return (
            self._stream("pause")
            ._invite("sendonly")
            .wait(seconds)
            ._invite("sendrecv")
            ._stream("resume")
        )

    def transfer(self, number):
        self._steps += [self._request("REFER", f"Refer-To: <sip:{number}@127.0.0.1>", _EMPTY)]
        self._steps += ['<recv response="202"/>', *['<recv request="NOTIFY"/>', _ok()] * 2]
        return self.hang_up()

    def hang_up(self):
        self._steps += [self._request("BYE", _EMPTY), '<recv response="200"/>']
        return self

    def wait_for_bye(self):
        self._steps += ['<recv request="BYE"/>', _ok()]
        return self

    def command(self, folder, n_calls=1):
        steps = "\n".join(self._steps).replace("[$own]", self._number)
        (folder / f"{self._number}.xml").write_text(
            f'<?xml version="1.0"?><scenario>{steps}</scenario>'
        )
        flags = (
            f"-sf {self._number}.xml -m {n_calls} -nostdin -trace_err -timeout 150 -timeout_error"
        )
        flags += f" -i {self._host} -mi {self._host} -ci {self._host} -bind_local -p 5060"
        return [program("sipp"), *flags.split(), "127.0.0.1:5060"]

    def _stream(self, action):
        self._steps.append(f'<nop><action><exec rtp_stream="{action}"/></action></nop>')
        return self

    def _invite(self, direction, to="[next_url]"):
        sdp = _SDP.format(version=self._sequence + 1, direction=direction)
        self._steps += [self._request("INVITE", sdp, to=to)]
        self._steps += [f'<recv response="{n}" optional="true"/>' for n in (100, 180, 183)]
        first = ' rrs="true"' * (to != "[next_url]")
        self._steps += [f'<recv response="200"{first}/>', self._request("ACK", _EMPTY)]
        return self

    def _request(self, method, *rest, to="[next_url]"):
        self._sequence += method != "ACK"
        return _send(
            f"{method} {to} SIP/2.0",
            "Via: SIP/2.0/UDP [local_ip]:[local_port];branch=[branch]",
            *(f"From: {self._names[0]}", f"To: {self._names[1]}", "Call-ID: [call_id]"),
            *(f"CSeq: {self._sequence} {method}", "Max-Forwards: 70", _CONTACT, *rest),
            repeats=method != "ACK",
        )
