"""How many emotions stay the same when the same calls come down a different line.

Coded audio goes through the RTP code, as a capture.
"""

import tempfile
from collections import defaultdict
from pathlib import Path

import av
import dpkt
import numpy as np
import soundfile
import soxr

from benchmarks.common import MODELS, call_files, print_table, run_parts
from streamemo import Utterance, classify_file, load_model
from streamemo.training import load_corpus
from streamemo.training.extraction.simulated_line import SimulatedLine
from tests.helpers import pieces, raw, rtp

OPUS_SDP = (
    b"INVITE sip:a SIP/2.0\n\nc=IN IP4 0.0.0.0\nm=audio 5000 RTP/AVP 96\na=rtpmap:96 opus/48000/2"
)


def encode(samples, codec, rate):
    context = av.CodecContext.create(codec, "w")
    context.sample_rate, context.layout, context.format, context.bit_rate = (
        rate,
        "mono",
        "s16",
        24000,
    )
    whole = (soxr.resample(samples, 8000, rate) * 32767).clip(-32767, 32767).astype(np.int16)
    frame = av.AudioFrame.from_ndarray(whole[None], "s16", "mono")
    frame.sample_rate = rate
    return [bytes(packet) for packet in context.encode(frame)]


def write_capture(path, payloads, payload_type, ticks=160, loss=0.0, jitter_s=0.0):
    rng = np.random.default_rng(0)
    arrivals = [
        (1 + n / 50 + rng.uniform(0, jitter_s), rtp(n, ticks * n, p, payload_type))
        for n, p in enumerate(payloads)
        if n == 0 or rng.random() >= loss
    ]
    with path.open("wb") as file:
        writer = dpkt.pcap.Writer(file, linktype=101)
        for at_s, data in [(0.5, OPUS_SDP), *sorted(arrivals)]:
            udp = dpkt.udp.UDP(sport=4000, dport=5000, ulen=8 + len(data), data=data)
            writer.writepkt(bytes(dpkt.ip.IP(p=17, data=udp)), at_s)


LINES = {
    "20 dB quieter": lambda path, x: soundfile.write(path, x / 10, 8000, format="WAV"),
    "A-law": lambda path, x: write_capture(path, pieces(raw(x, "ALAW"), 160), 8),
    "G.722": lambda path, x: write_capture(path, encode(x, "g722", 16000), 9),
    "Opus": lambda path, x: write_capture(path, encode(x, "libopus", 48000), 96, 960),
    "GSM": lambda path, x: write_capture(path, pieces(raw(x, "GSM610"), 33), 3),
    "µ-law, 3% loss, 60 ms jitter": lambda path, x: write_capture(
        path, pieces(raw(x, "ULAW"), 160), 0, loss=0.03, jitter_s=0.06
    ),
}


def acted_calls(data):
    """nEMO's speakers, each calm at first and then in every emotion: far more can change."""
    rng, by_voice = np.random.default_rng(0), defaultdict(list)
    for clip in load_corpus(data / "nemo"):
        by_voice[clip.speaker_key].append(clip)
    for clips in by_voice.values():
        script = [clip for clip in clips if clip.emotion == "neutral"][:4] + list(
            rng.choice(clips, 30, replace=False)
        )
        yield np.concatenate(
            [
                np.pad(SimulatedLine(codec=None).transmit(*clip.read(), rng)[0], 4000)
                for clip in script
            ]
        )


def same_emotions(data):
    sets = {
        "calls": [soundfile.read(path, dtype="float32")[0] for path in call_files(data)],
        "acted": list(acted_calls(data)),
    }
    same = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as folder:
        for name in MODELS:
            model, path = load_model(name), Path(folder, "call")
            for kind, recordings in sets.items():
                for samples in recordings:
                    soundfile.write(path, samples, 8000, format="WAV")
                    before = _utterances(model, path)
                    for line, write in LINES.items():
                        write(path, samples)
                        after = _utterances(model, path)
                        for u in before:
                            found = [
                                v.emotion for v in after if v.start < (u.start + u.end) / 2 < v.end
                            ]
                            same[line][f"{name}, {kind}"].append(found == [u.emotion])
    columns = list(same["GSM"])
    print_table(
        ["unchanged", *columns],
        [[line, *(f"{np.mean(row[c]):.0%}" for c in columns)] for line, row in same.items()],
    )


def _utterances(model, path):
    return [event for event in classify_file(model, path) if isinstance(event, Utterance)]


if __name__ == "__main__":
    run_parts(same_emotions)
