import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamemo.features import FeatureSet


@pytest.fixture(scope="module", params=["is09", "mfcc14", "encoder"])
def extract(request):
    if request.param == "encoder":
        request.getfixturevalue("default")
    make = FeatureSet(request.param).make_extractor

    def extract(*chunks):
        extractor = make()
        for chunk in chunks:
            extractor.feed(chunk)
        return extractor.finish()

    return extract


@settings(max_examples=15)
@given(cuts=st.lists(st.integers(0, 32000), max_size=30))
def test_features_do_not_depend_on_chunks(extract, speech, cuts):
    samples = speech[:32000]
    np.testing.assert_array_equal(extract(*np.split(samples, sorted(cuts))), extract(samples))


def test_features_do_not_depend_on_level(extract, speech):
    samples = speech[12000:24000]
    np.testing.assert_allclose(extract(samples / 8), extract(samples), rtol=0.01, atol=0.02)


def test_silence_gives_finite_features(extract):
    assert np.isfinite(extract(np.zeros(2000, np.float32))).all()
