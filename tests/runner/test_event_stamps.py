from datetime import UTC, datetime

import pytest

from streamemo import Alert, AlertEnd, StreamStart
from streamemo.runner.event_stamps import EventStamps


@pytest.mark.parametrize("node", [None, "a"])
@pytest.mark.parametrize("place", [0, 2])
def test_an_alerts_end_has_its_id_after_two_holds_even_if_their_starts_come_first(node, place):
    fields = {"source": "", "codec": "", "sample_rate": 1, "model": "", "priors": {}}
    events = [StreamStart(stream=s, continues=c, analysed=True, **fields) for c, s in ("12", "23")]
    events[place:place] = [Alert(stream=s, rule="", emotion="", at=0, text="") for s in "1x"]
    stamps = EventStamps("run", node)
    stamped = [stamps.stamp(e, datetime.now(UTC)) for e in (*events, AlertEnd(stream="3", at=0))]
    assert stamped[-1].id == stamped[place].id != stamped[place + 1].id
