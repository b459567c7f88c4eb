"""The best pipeline that a user could assemble: WebRTC VAD, openSMILE's IS09, a linear SVM.

    python benchmarks/peer.py SVM.joblib CALL...

It has its fastest settings: 30 ms VAD frames, whole files in memory, openSMILE called below its
pandas layer, and one prediction for each file rather than for each utterance.
"""

import json
import sys

import joblib
import numpy as np
import opensmile
import soundfile
import webrtcvad

FRAME_S, HANGOVER, PRE_ROLL, SHORTEST, LONGEST = 0.03, 10, 3, 7, 133  # as streamemo's, in frames
SMILE = opensmile.Smile(opensmile.FeatureSet.IS09, opensmile.FeatureLevel.Functionals)


def features(samples, rate):
    return SMILE(samples.astype(np.float32) / 32768, rate).ravel()


def utterances(samples, rate):
    vad, size, pcm = webrtcvad.Vad(2), round(FRAME_S * rate), samples.tobytes()
    n_frames, start, last = len(samples) // size, None, 0
    for frame in range(n_frames):
        if vad.is_speech(pcm[2 * size * frame : 2 * size * (frame + 1)], rate):
            start, last = frame if start is None else start, frame
        if start is not None and (
            frame - last >= HANGOVER or frame - start >= LONGEST or frame == n_frames - 1
        ):
            if last - start >= SHORTEST:
                yield max(start - PRE_ROLL, 0) * size, (last + 1) * size
            start = None


if __name__ == "__main__":
    svm = joblib.load(sys.argv[1])
    for path in sys.argv[2:]:
        samples, rate = soundfile.read(path, dtype="int16")
        spans = list(utterances(samples, rate))
        emotions = svm.predict([features(samples[a:b], rate) for a, b in spans]) if spans else []
        for (start, end), emotion in zip(spans, emotions, strict=True):
            print(json.dumps({"start": start / rate, "end": end / rate, "emotion": emotion}))
