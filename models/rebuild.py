"""Rebuild the bundled models: python -m models.rebuild DATA. See README.md beside this file."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from models import sounds
from streamemo.cli.progress_bars import progress_bars
from streamemo.features import FeatureSet
from streamemo.files import cache_folder
from streamemo.model.parameters import Parameters
from streamemo.training.corpus.clips import Clip
from streamemo.training.corpus.loading import audio_files, load_corpus
from streamemo.training.extraction.extract import extract_features
from streamemo.training.pipeline import extract_for_training, fit_model
from streamemo.training.progress import silent
from streamemo.training.settings import Settings
from streamemo.training.speech_check import fit_speech_check

CORPORA = (
    *("cremad", "emodb", "banglaser", "javanese", "indowave", "emogator"),  # acted
    *("librispeech", "speechocean"),  # read aloud
)
EMOTIONS = ("anger", "disgust", "fear", "happiness", "neutral", "sadness", "surprise")
CHEERFUL = ("amusement", "elation", "relief")  # laughs, cheers and sighs count as happiness
RECIPES = {
    # Trained with ordinary speech, its plain tree seldom hears anger in a calm voice.
    "default": Settings(
        "ward",
        FeatureSet("encoder"),
        augment=6,
        fading=0.4,
        speech_check=False,
        parameters=Parameters(calm_below=0.2, angry_margin=0.12),
    ),
    # It mistakes lively talk for anger far more often, so its alert asks for higher odds.
    "classic": Settings(
        "ward",
        FeatureSet("is09"),
        augment=4,
        fading=0.4,
        neutral_prior=0.65,
        speech_check=False,
        parameters=Parameters(
            calm_below=0.2,
            reference_odds=4.3,
            usual_share=0.2,
            most_relief=0.9,
            first_reference_odds=1.5,
            cheerful_odds=-1.4,
            not_cheerful_odds=-0.9,
        ),
    ),
}
PROMPTS = Path("/usr/share/asterisk/sounds")  # Debian's asterisk-core-sounds-{en,es,fr,it,ru}-wav
N_PROMPT_VOICES = 5
PIECE_S = 10
N_SYNTHETIC = 30
OTHER_SOUND_COPIES = 9


def speech_clips(data):
    clips = load_corpus(*(data / name for name in CORPORA))
    clips = [replace(c, emotion="happiness") if c.emotion in CHEERFUL else c for c in clips]
    return [clip for clip in clips if clip.emotion in EMOTIONS] + prompt_clips()


def prompt_clips():
    """A third of each voice's telephone prompts, without the jokes and the tones."""
    voices = sorted(PROMPTS.glob("??_??_?_*"))
    if len(voices) != N_PROMPT_VOICES:
        sys.exit("install Debian's asterisk-core-sounds-{en,es,fr,it,ru}-wav first")
    clips = []
    for voice in voices:
        paths = [p for p in sorted(voice.glob("*.wav")) if not p.name.startswith("tt-")]
        paths = [path for path in paths if 1 < soundfile.info(path).duration < 12]
        clips += [Clip(p, "neutral", voice.name.split("_")[-1], "asterisk") for p in paths[::3]]
    return clips


def other_sound_clips(data):
    """Recordings in pieces, labelled by kind. Each piece is a speaker, to get its own line."""
    clips = []
    for path in audio_files(data / "nonspeech") + _synthetic_files():
        duration_s = soundfile.info(path).duration
        for start in range(0, max(int(duration_s) - 1, 1), PIECE_S):
            piece, end = f"{path.name}@{start}", min(start + PIECE_S, duration_s)
            clips.append(Clip(path, path.parent.name, piece, "sounds", start, end))
    return clips


def _synthetic_files():
    paths = []
    for kind in sounds.KINDS:
        for seed in range(N_SYNTHETIC):
            paths.append(cache_folder() / "sounds" / kind.__name__ / f"{kind.__name__}{seed}.wav")
            if not paths[-1].exists():
                paths[-1].parent.mkdir(parents=True, exist_ok=True)
                sound = np.pad(kind(np.random.default_rng(seed)), (sounds.RATE // 4, 0))
                soundfile.write(paths[-1], 0.5 * sound / np.abs(sound).max(), sounds.RATE)
    return paths


def extract(name, data, progress=silent):
    """The examples of speech, and of other sounds."""
    settings = RECIPES[name]
    speech = extract_for_training(speech_clips(data), settings, -1, progress)
    clips = other_sound_clips(data)
    return speech, extract_features(
        clips, settings.features, augment=OTHER_SOUND_COPIES, progress=progress
    )


def speech_check(speech, other):
    recordings = np.unique_inverse([str(clip.path) for clip in other.clips]).inverse_indices
    # Laughs and gasps are too like barks and sneezes for the check to be taught to pass them.
    has_words = np.array([Path(clip.corpus).name != "emogator" for clip in speech.clips])
    words = speech.where(has_words[speech.clip_index])
    return fit_speech_check(
        words.features, words.groups, other.features, recordings[other.clip_index]
    )


def build(name, speech, other, progress=silent):
    model = fit_model(speech, RECIPES[name], progress=progress)
    settings = model.provenance.settings | {"speech_check": "true"}
    provenance = replace(model.provenance, settings=settings)
    return replace(model, speech_check=speech_check(speech, other), provenance=provenance)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for name in sys.argv[2:] or RECIPES:
        with progress_bars() as progress:
            model = build(name, *extract(name, Path(sys.argv[1]), progress), progress)
        model.save(Path(__file__).with_name(f"{name}.joblib"))
        print(f"wrote {name}.joblib")
