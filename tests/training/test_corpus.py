import pytest

from streamemo.errors import CorpusError
from streamemo.training import load_corpus

CLEAN = "path,emotion,speaker,start,end\na/1.wav,anger,Ann,1.5,62\nb.wav,happiness,7,,\n"


def manifest(folder, text):
    folder.mkdir(exist_ok=True)
    (folder / "manifest.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return load_corpus(folder)


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return [(clip.emotion, clip.speaker) for clip in load_corpus(folder)]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("1.5", "1.5E+00").replace("anger", "Anger."),
        "sep=;\n" + CLEAN.replace(",", ";").replace("1.5", "1,5"),
        "Our clips, March\n\n" + CLEAN.replace("\n", "\n,,,,\n\n"),
        " Emotion , File Name,Speaker ID,Start (s),END,notes\n"
        'ANG, a\\1.wav,Ann,0:01.5,1:02,"x, y"\nJoy,b.wav,7.0\n',
        CLEAN + CLEAN + "# the end\n",
        "ticket," + CLEAN.replace("\n", "\n#12,", 2),
    ],
)
def test_a_manifest_as_people_save_it(tmp_path, text):
    clean = manifest(tmp_path, CLEAN)
    assert [(c.emotion, c.start_s, c.end_s) for c in clean] == [
        ("anger", 1.5, 62),
        ("happiness", 0, None),
    ]
    assert manifest(tmp_path, text) == clean


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a.wav,anger\n", "no header"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.replace("1.5", "soon"), "line 2: 'soon'"),
        (CLEAN.replace("62", '"1,234"'), "thousands"),
        (CLEAN.replace("62", "1"), "not after"),
        (CLEAN.replace("1.5", "1,5"), "more cells"),
        (CLEAN + "b.wav,anger", "both"),
        ("path,emotion,Emotion\na,b,c", "two columns"),
    ],
)
def test_an_ambiguous_manifest_gets_its_cause(tmp_path, text, cause):
    with pytest.raises(CorpusError, match=cause):
        manifest(tmp_path, text)


def test_emotion_named_folders(tmp_path):
    found = touch(tmp_path, "Angry/x.WAV", "Angry/._x.wav", "Angry/notes.txt", "sarcasm/ann/y.flac")
    assert found == [("anger", ""), ("sarcasm", "ann")]


def test_public_corpora_under_their_own_names(tmp_path):
    found = touch(
        tmp_path, "1001_DFA_DIS_XX.wav", "Actor_12/03-01-06-01-02-01-12.wav", "wav/03a01Wa.wav"
    )
    assert found == [("disgust", "1001"), ("fear", "12"), ("anger", "03")]


def test_a_clip_moved_to_another_emotions_folder_is_relabelled(tmp_path):
    assert touch(tmp_path, "neutral/03a01Wa.wav") == [("neutral", "03")]


def test_the_same_speaker_id_in_two_corpora_is_two_people(tmp_path):
    assert manifest(tmp_path / "a", CLEAN)[0].voice != manifest(tmp_path / "b", CLEAN)[0].voice
