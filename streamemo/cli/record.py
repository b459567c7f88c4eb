"""The `record` command."""

import contextlib
import re
from pathlib import Path
from typing import Annotated

import typer

from streamemo.cli.options import split_commas
from streamemo.errors import StreamemoError
from streamemo.files import check_writable
from streamemo.labels import canonical_label
from streamemo.text import count

EMOTIONS = ["neutral,anger,happiness,sadness"]
# The same words serve every emotion, so that a tree can only learn the tone.
SENTENCES = (
    "The parcel was supposed to arrive on Tuesday.",
    "I spoke to somebody about this last week.",
    "So that is what it will cost altogether.",
    "They have moved the appointment again.",
    "I just opened the letter this morning.",
    "We will have to tell the others about it.",
    "That is the third time this month.",
    "Nobody told me that the office had changed.",
)


def record(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="Where the clips go; more can be added later.")
    ],
    emotions: Annotated[
        list[str], typer.Option("--emotions", metavar="EMOTIONS", help="What to act.")
    ] = EMOTIONS,
    speaker: Annotated[str, typer.Option(metavar="NAME", help="Who is speaking.")] = "me",
    takes: Annotated[int, typer.Option(metavar="N", min=1, help="Clips of each emotion.")] = len(
        SENTENCES
    ),
    mic: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="A microphone's index, or part of its name.", show_default=False
        ),
    ] = "",
) -> None:
    """Record your own voice in each emotion, as a corpus for `train`.

    Example: streamemo record my-voice --takes 8
    """
    from streamemo.sources.microphone import MicrophoneSource
    from streamemo.training.corpus.recorder import Recorder

    wanted = list(dict.fromkeys(map(canonical_label, split_commas(emotions))))
    for name in (*wanted, speaker):
        if not re.fullmatch(r"[^\W_][\w -]{0,60}", name):
            raise StreamemoError(f"{name!r} cannot name a folder: use letters, digits, - and _")
    source = MicrophoneSource(mic.removeprefix("mic:"))
    check_writable(folder / "clip.wav")
    print("Say each line aloud in the emotion shown, then pause. Ctrl-C stops; clips are kept.")
    n_saved = 0
    with contextlib.suppress(KeyboardInterrupt), Recorder(source) as recorder:
        for take in range(takes):
            for emotion in wanted:
                sentence = SENTENCES[take % len(SENTENCES)]
                print(
                    f"[{n_saved + 1}/{takes * len(wanted)}] {emotion.upper()}: {sentence}",
                    flush=True,
                )
                recorder.save_next(folder / emotion / speaker)
                n_saved += 1
    print(f"Saved {count(n_saved, 'clip')}. Next: streamemo train {folder} -o tree.joblib")
