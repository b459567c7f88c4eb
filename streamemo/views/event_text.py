"""Events as lines of text for a person."""

import math

from streamemo.calls.unanalysed_time import describe_unanalysed
from streamemo.events import (
    UNCERTAIN,
    Alert,
    AlertEnd,
    AlertEndReason,
    Cue,
    Event,
    Notice,
    StreamEnd,
    StreamStart,
    Utterance,
)
from streamemo.tags import describe_tags
from streamemo.text import clock, count, printable
from streamemo.transcript import describe_cue
from streamemo.views.timeline import style_of


def describe_emotion(utterance: Utterance) -> str:
    """`anger 87%` or `uncertain (anger 38%)`."""
    guess = f"{printable(utterance.best_guess)} {utterance.confidence:.0%}"
    return f"{UNCERTAIN} ({guess})" if utterance.emotion == UNCERTAIN else guess


def describe_alert_end(end: AlertEnd) -> str:
    has_calmed = end.reason == AlertEndReason.CALMED
    return "the caller has calmed down" if has_calmed else "the alert has lapsed"


def describe(event: Event) -> tuple[str, str]:
    """What happened, in one line that is safe for a terminal, and its style."""
    match event:
        case Utterance():
            return f"{clock(event.start)}  {describe_emotion(event)}", style_of(
                event.emotion
            ).terminal
        case Cue():
            text, style = f"{clock(event.at)}  heard {describe_cue(event.kind)}", "bold yellow"
        case Alert():
            text, style = f"ALERT  {event.text_with_rule}", "bold red"
        case AlertEnd():
            text, style = f"{clock(event.at)}  {describe_alert_end(event)}", "green"
        case StreamStart():
            text, style = f"started, {event.codec} at {event.sample_rate} Hz", "dim"
            text += f"; it goes on from {event.continues}" if event.continues else ""
            text += f"; {event.note}" if event.note else ""
        case StreamEnd():
            parts = [f"{clock(event.speech_time)} of speech", count(event.alerts, "alert")]
            parts += [f"{count(event.lost_packets, 'packet')} lost"] * bool(event.lost_packets)
            if gap := describe_unanalysed(event.unanalysed_time or 0.0):
                parts.append(gap)
            if event.untranscribed_time:
                parts.append(
                    f"{clock(math.ceil(event.untranscribed_time))} of speech not transcribed"
                )
            text = f"ended ({event.reason}) after {clock(event.duration)}: {', '.join(parts)}"
            style = "yellow" if gap or event.untranscribed_time else "dim"
        case Notice():
            text, style = f"notice: {event.message}", "yellow"
    return printable(text), style


def describe_in_full(event: Event) -> tuple[str, str]:
    """With its call's tags and recording, if it has them."""
    text, style = describe(event)
    if isinstance(event, StreamStart | Alert):
        facts = filter(None, (text, describe_tags(event.tags), event.recording_url))
        text = printable(" · ".join(facts))
    return text, style


def time_of_day(event: Event) -> str:
    return event.time.astimezone().time().isoformat("seconds") if event.time else "--:--:--"


def stream_label(event: Event) -> str:
    return printable(" ".join(filter(None, (event.node, event.stream))))
