import librosa
import numpy as np
import pytest
from scipy import fft, stats

from streamemo.features import FeatureSet, contours
from streamemo.features.prosodic import statistics
from tests.helpers import RATE, voice


def extract(name, samples, rate=RATE):
    features = FeatureSet(name, rate)
    extractor = features.make_extractor()
    extractor.feed(samples)
    return dict(zip(features.names, extractor.finish(), strict=True))


def test_the_sets_have_the_papers_sizes():
    assert [len(extract(name, voice(200, 1))) for name in ("is09", "mfcc14")] == [384, 14]


@pytest.mark.parametrize("rate", [8000, 16000])
@pytest.mark.parametrize("hz", [75, 110, 200, 333, 480])
def test_pitch_of_a_known_voice(hz, rate):
    assert extract("mfcc14", voice(hz, 1, rate=rate), rate)["pitch.mean"] == pytest.approx(
        hz, rel=0.01
    )


def test_a_tone_is_harmonic_and_noise_is_not():
    tone = extract(
        "is09", np.sin(2 * np.pi * 200 * np.arange(RATE) / RATE + 0.1).astype(np.float32)
    )
    noise = extract("is09", np.random.default_rng(0).normal(0, 0.1, RATE).astype(np.float32))
    assert tone["zcr.mean"] == pytest.approx(400 / RATE, rel=0.01)
    assert tone["energy.mean"] == pytest.approx(1, abs=0.01)
    assert tone["hnr.mean"] > 20 > 0 > noise["hnr.mean"]
    assert noise["pitch.mean"] < 10


def test_a_quiet_tone_crosses_zero_as_often_when_it_is_rounded_to_a_few_levels():
    steps = np.round(3 * np.sin(2 * np.pi * 200 * np.arange(RATE) / RATE + 0.1))
    features = extract("is09", (steps / 32768).astype(np.float32))
    assert features["zcr.mean"] == pytest.approx(400 / RATE, rel=0.01)


def test_a_glide_has_its_slope_and_its_delta():
    hz = np.linspace(120, 220, RATE)  # 1 Hz in each frame
    features = extract("is09", np.sin(2 * np.pi * np.cumsum(hz) / RATE).astype(np.float32))
    assert [features["pitch.slope"], features["pitch.delta.mean"]] == pytest.approx(
        [1, 1], rel=0.05
    )


def test_contours_match_librosa(speech):
    samples = speech[12000:20000]
    ours = contours.contours_for(RATE)(
        librosa.util.frame(samples, frame_length=320, hop_length=80, axis=0)
    )
    emphasised = librosa.effects.preemphasis(samples, coef=0.97)
    framing = {"hop_length": 80, "center": False}
    # librosa centres the 200-sample window in 256, and we centre it in 320.
    spectrum = librosa.stft(
        emphasised[32:], n_fft=256, win_length=200, window=np.hamming(200), **framing
    )
    bands = (
        librosa.filters.mel(sr=RATE, n_fft=256, n_mels=26, htk=True, norm=None)
        @ np.abs(spectrum) ** 2
    )
    cepstra = fft.dct(np.log(bands + contours.BAND_FLOOR * bands.mean(0)), axis=0, norm="ortho")[
        1:13
    ]
    lifter = 1 + 11 * np.sin(np.pi * np.arange(1, 13) / 22)
    n_frames = ours.shape[1]
    np.testing.assert_allclose(
        ours[contours.MFCC], (lifter[:, None] * cepstra)[:, :n_frames], atol=0.01
    )
    rms = librosa.feature.rms(y=samples[60:], frame_length=200, **framing)[0]
    np.testing.assert_allclose(ours[contours.ENERGY], rms[:n_frames], atol=1e-5)


def test_statistics_match_scipy():
    track = np.random.default_rng(0).gamma(2, size=90).astype(np.float32)
    slope, offset = np.polyfit(np.arange(90), track, 1)
    expected = [track.mean(), track.std(), stats.skew(track), stats.kurtosis(track, fisher=False)]
    expected += [track.min(), track.max(), np.ptp(track), track.argmin() / 89, track.argmax() / 89]
    expected += [slope, offset, np.mean((track - slope * np.arange(90) - offset) ** 2)]
    np.testing.assert_allclose(statistics(track[None])[0], expected, rtol=1e-3)
