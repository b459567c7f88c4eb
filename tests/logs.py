"""Made-up events, as dictionaries."""

from datetime import UTC, datetime, timedelta

NOON = datetime(2026, 3, 4, 12, tzinfo=UTC)
EMOTIONS = {"=": "neutral", "A": "anger", "S": "sadness", "?": "uncertain"}


def call_events(
    name, sounds="===", time=NOON, tags=None, reason="hangup", start=None, end=None, **shared
):
    """A live caller's stream. Each letter of `sounds` is an utterance of 3 s, with 1 s after it.
    `!` is an alert, and `.` is its end."""
    shared = {"v": 1, "stream": f"{name}#1", "call": name, "role": "caller"} | shared
    tagged, at_s, is_alerting = {"tags": tags} if tags else {}, 0, False

    def event(kind, **fields):
        return (
            {"type": kind, "time": (time + timedelta(seconds=at_s)).isoformat()} | shared | fields
        )

    about = {"source": "ws://h:1", "codec": "mulaw", "sample_rate": 8000, "model": "m"}
    events = [event("stream_start", **about | {"priors": {}, "analysed": True} | (start or {}))]
    events[0] |= tagged
    for sound in sounds:
        if sound == "!":
            emotion = events[-1]["emotion"]
            rule, is_alerting = f"{emotion}>=3.5s/30s", True
            events[-1]["alerting"] = True
            events.append(
                event("alert", rule=rule, emotion=emotion, at=at_s, text="heard", **tagged)
            )
        elif sound == ".":
            events[-1]["alerting"] = is_alerting = False
            events.append(event("alert_end", at=at_s, reason="calmed"))
        else:
            emotion, at_s = EMOTIONS[sound], at_s + 4
            heard = {"emotion": emotion, "confidence": 1, "probabilities": {emotion: 1}}
            events.append(
                event("utterance", start=at_s - 3, end=at_s, alerting=is_alerting, **heard)
            )
    totals = {"speech_time": 0, "emotion_time": {}, "alerts": sounds.count("!"), "lost_packets": 0}
    if reason:
        events.append(
            event("stream_end", duration=at_s, reason=reason, **totals, **tagged, **end or {})
        )
    return events
