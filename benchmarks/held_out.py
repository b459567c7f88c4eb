"""Train a bundled recipe again without some of its clips, and keep the result in the cache."""

import hashlib
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

import streamemo
from models import rebuild
from streamemo import load_model
from streamemo.files import cache_folder
from streamemo.training.pipeline import extract_for_training, fit_model
from streamemo.training.progress import silent

TRAINING_CODE = ("model/*.py", "monitor/*.py", "training/**/*.py")


def corpus_of(clip):
    return Path(clip.corpus).name


def fold_of(clip, n_folds=5):
    """A speaker is in the same fold whichever other clips there are."""
    return zlib.crc32(clip.speaker.encode()) % n_folds


def trained_without(data, name, is_left_out, **changes):
    """`changes` are to the recipe's settings. The speech check is the bundled model's."""
    clips, settings = rebuild.speech_clips(data), replace(rebuild.RECIPES[name], **changes)
    kept = np.array([not is_left_out(clip) for clip in clips])
    key = hashlib.sha256(code_version() + kept.tobytes() + repr(settings).encode()).hexdigest()
    path = cache_folder() / "held-out" / f"{name}-{key[:16]}.joblib"
    if not path.exists():
        examples = extract_for_training(clips, settings, 1, silent)
        examples = examples.where(kept[examples.clip_index])
        fit_model(examples, settings, n_jobs=1).save(path)
    return replace(load_model(path), speech_check=load_model(name).speech_check)


def code_version():
    package = Path(streamemo.__file__).parent
    files = sorted(path for pattern in TRAINING_CODE for path in package.glob(pattern))
    return b"".join(path.read_bytes() for path in files)
