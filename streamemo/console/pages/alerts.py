"""The floor, the inbox of alerts, the review queue, and what can be done to a case."""

import os
import shlex
from datetime import date

from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse, Response

from streamemo.console.call_view import load_call
from streamemo.console.live import page
from streamemo.console.store import cases, verdicts
from streamemo.console.store.cases import ALERT, RIGHT, TAKE, WRONG, Action, Case
from streamemo.console.visit import Visit, found
from streamemo.events import ReviewKind

MOST_OPEN, MOST_CLOSED = 100, 20
QUEUES = {ALERT: "Alerts", ReviewKind.NEAR_MISS: "Near misses", ReviewKind.SAMPLE: "Random sample"}


def show_floor(visit: Visit) -> Response:
    return page(visit, "floor.html")


def show_inbox(visit: Visit) -> Response:
    shown = visit.cases.waiting(MOST_OPEN) + visit.cases.taken(MOST_OPEN)
    closed = visit.cases.lately_closed(MOST_CLOSED)
    return page(
        visit,
        "alerts.html",
        open=sorted(shown, key=lambda case: -case.time),
        n_others=visit.cases.n_open(ALERT) - len(shown),
        closed=closed,
        actions=actions_by_case(visit, [*shown, *closed]),
    )


def go_to_alert(visit: Visit) -> Response:
    """This is the address in a webhook's message."""
    case = found(visit.allowed_cases.of_alert(visit.request.path_params["alert"]))
    return RedirectResponse(f"/calls/{case.stream}", 303)


def show_review(visit: Visit) -> Response:
    """`after` is the case that was last shown. One whose verdict is undone is shown `again`."""
    query = visit.request.query_params
    kind = query.get("kind", ALERT)
    found(QUEUES.get(kind))
    last, again = (visit.cases.get(query.get(key, "")) for key in ("after", "again"))
    if again and again.verdict:  # it was reached by the browser's Back button
        last, again = again, None
    case = again or visit.cases.next_open(kind, last, visit.user)
    return page(
        visit,
        "review.html",
        kind=kind,
        queues={key: (name, visit.cases.n_open(key)) for key, name in QUEUES.items()},
        case=case,
        last=last,
        teaching=_what_verdicts_allow(visit),
        call=case and load_call(visit, case.stream),
        actions=actions_by_case(visit, [c for c in (case, last) if c]),
    )


def act(visit: Visit) -> Response:
    case, kind = _case(visit), visit.form.get("action", "")
    if kind not in (TAKE, RIGHT, WRONG):
        raise HTTPException(400, "That is not something to do to an alert.")
    revision = case.revision if visit.form.get("revision") == str(case.revision) else -1
    cases.act(visit.db, case.id, revision, visit.user, kind, _note(visit) * (kind != TAKE))
    return _done(visit)


def undo(visit: Visit) -> Response:
    actions = cases.actions_on(visit.db, [_case(visit).id])
    action = found(next((a for a in actions if str(a.id) == visit.form.get("action")), None))
    if not (action.undone or action.can_be_undone_by(visit.user)):
        raise HTTPException(403, f"Only {action.user} or an administrator can undo that.")
    cases.undo(visit.db, action, visit.user)
    return _done(visit)


def mark_missed(visit: Visit) -> Response:
    call = found(load_call(visit, visit.request.path_params["stream"]))
    if call.summary.n_alerts:
        raise cases.Conflict("This call has alerted meanwhile.")
    cases.mark_missed(visit.db, *call.worst_moment, call.tags, visit.user, _note(visit))
    return _done(visit)


def actions_by_case(visit: Visit, shown: list[Case]) -> dict[str, list[Action]]:
    grouped: dict[str, list[Action]] = {case.id: [] for case in shown}
    for action in cases.actions_on(visit.db, list(grouped)):
        grouped[action.case].append(action)
    return grouped


def _what_verdicts_allow(visit: Visit) -> dict[str, object] | None:
    """It counts every team's verdicts, and names the database's path, so it is for few users."""
    if visit.user.only or not visit.user.is_admin:
        return None
    kinds = [clip.is_angry for clip in verdicts.judged_clips(visit.db)]
    setting = verdicts.latest_judged_setting(visit.db)
    return {
        "today": date.today(),
        "store": shlex.quote(os.path.abspath(visit.console.settings.store)),
        "model": shlex.quote(setting.model if setting else "default"),
        "rule": setting and setting.rule_name and shlex.quote(setting.rule_name),
        "alerts": (verdicts.n_judged_alerts(visit.db), verdicts.ENOUGH_TO_TUNE),
        "angry": (kinds.count(True), verdicts.ENOUGH_ANGRY),
        "calm": (kinds.count(False), verdicts.ENOUGH_CALM),
    }


def _case(visit: Visit) -> Case:
    return found(visit.allowed_cases.get(visit.request.path_params["case"]))


def _note(visit: Visit) -> str:
    note = " ".join(visit.form.get("note", "").split())
    if len(note) > cases.LONGEST_NOTE:
        raise HTTPException(400, f"A note may have {cases.LONGEST_NOTE:,} characters.")
    return note


def _done(visit: Visit) -> Response:
    """A form that names no page to go to was sent by a script, which stays where it is."""
    visit.console.note_action()
    return visit.go_on() if "next" in visit.form else Response(status_code=204)
