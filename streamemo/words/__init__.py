"""What callers say: transcription, and the cues in a transcript. It needs the `words` extra."""
