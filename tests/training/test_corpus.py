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
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        ("Café’s clips\n" + CLEAN).encode("cp1252"),
        CLEAN.replace("start,end", "start_sec,end_sec"),
        CLEAN.replace("start,end", "From,To"),
        CLEAN.replace("start,end", "t0,t1"),
        CLEAN.replace("start,end", "onset,offset"),
        CLEAN.replace("start,end", "segmentStartTime,Stop (mm:ss)"),
        CLEAN.replace("start,end", "begin_ms,end_ms").replace("1.5,62", "1500,62000"),
        CLEAN.replace("start,end", "offset,duration").replace("62", "60.5"),
        CLEAN.replace("end", "end,from,to").replace("62", "62,1001,1002"),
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
        (CLEAN.encode() + b"\x81\x8d\xff", "UTF-8"),
        (CLEAN.replace("start,end", "start_frame,end_frame"), "`start frame` and `end frame`"),
        (CLEAN.replace("end", "secs"), "`secs`"),
        (CLEAN.replace("end", "end_sample"), "`end sample`"),
        ("path,emotion,von,bis\na.wav,anger,1,2\na.wav,anger,5,8", "`von` and `bis`"),
        (CLEAN.replace("end", "start"), "two columns"),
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
    first, second = (manifest(tmp_path / name, CLEAN)[0] for name in "ab")
    assert first.speaker_key != second.speaker_key


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["José", "Ärger–1", "ì", "ÉLODIE", "O’Neil €5", "þór"])
def test_names_survive_each_encoding_that_excel_writes(tmp_path, encoding, name):
    text = f"{name}\npath,emotion,speaker\n" + f"{name}.wav,anger,{name}\n" * 20
    (clip,) = manifest(tmp_path, text.encode(encoding))
    assert (clip.path.stem, clip.speaker) == (name, name)


def test_phone_numbers_and_a_recordings_length_are_not_a_span(tmp_path):
    text = "path,emotion,from,to,duration,rater,age\n"
    text += "a.wav,anger,+15550100,201,61,1,30\na.wav,anger,+15550100,201,61,2,30"
    assert [(clip.start_s, clip.end_s) for clip in manifest(tmp_path, text)] == [(0, None)]


def test_a_joined_manifests_header_may_differ_from_the_first(tmp_path):
    (path := tmp_path / "list.csv").write_text("path,emotion\na.wav,anger\nfile,label,x\nb.wav,sad")
    assert [clip.emotion for clip in load_corpus(path)] == ["anger", "sadness"]
    path.write_text("path,emotion,x\na.wav,anger\nemotion,path,path\n")
    with pytest.raises(CorpusError, match="line 3: two columns"):
        load_corpus(path)
