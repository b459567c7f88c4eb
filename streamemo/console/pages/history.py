"""The history of calls, its export, and the record of what people have done."""

import csv
import math
from datetime import date, timedelta

from starlette.exceptions import HTTPException
from starlette.responses import Response

from streamemo.console.live import page
from streamemo.console.store import listens
from streamemo.console.store.history import VERDICTS, History, days_held
from streamemo.console.visit import Visit
from streamemo.errors import StreamemoError
from streamemo.tags import TagFilter

USUAL_DAYS = 7
PAGE_CALLS, PAGE_ACTIVITY = 50, 200
MOST_TERMS = 20


def show_history(visit: Visit) -> Response:
    held = days_held(visit.db, [visit.user.only])
    history, number = _history(visit, held), int(_number(visit, "page", 1))
    totals, breakdowns = history.totals()
    query = {key: visit.request.query_params.get(key, "") for key in ("q", "verdict")}
    return page(
        visit,
        "history.html",
        history=history,
        query=query | {"from": history.first_day, "to": history.last_day},
        held=held,
        totals=totals,
        breakdowns={breakdown.key: breakdown for breakdown in breakdowns},
        calls=history.calls((number - 1) * PAGE_CALLS, PAGE_CALLS) if totals.n_calls else [],
        number=number,
        n_pages=math.ceil(totals.n_calls / PAGE_CALLS),
        verdicts={key: words for key, (words, _) in VERDICTS.items()},
        today=date.today(),
        days=timedelta,
    )


def send_csv(visit: Visit) -> Response:
    history = _history(visit, days_held(visit.db, [visit.user.only]))
    name = f"calls-{history.first_day}-to-{history.last_day}.csv"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(history.to_csv(), media_type="text/csv", headers=headers)


def show_activity(visit: Visit) -> Response:
    if not visit.user.is_admin:
        raise HTTPException(403, "Only an administrator can see what everybody has done.")
    rows = listens.activity(visit.db, visit.scope, _number(visit, "before", 1e11), PAGE_ACTIVITY)
    return page(visit, "activity.html", rows=rows, has_more=len(rows) == PAGE_ACTIVITY)


def _history(visit: Visit, held: tuple[date, date] | None) -> History:
    """With no days, it is of the last week that has calls."""
    query = visit.request.query_params
    terms = next(csv.reader([" ".join(query.get("q", "").split())], skipinitialspace=True))
    words = [word for term in terms if "=" not in term for word in term.split()]
    if max(len(terms), len(words)) > MOST_TERMS or query.get("verdict", "") not in VERDICTS:
        raise HTTPException(400, f"Search for up to {MOST_TERMS} things, and a listed verdict.")
    try:
        first, last = (query.get(key) and date.fromisoformat(query[key]) for key in ("from", "to"))
        last = last or (held[1] if held else date.today())
        first, last = sorted([first or last - timedelta(USUAL_DAYS - 1), last])
        tags = TagFilter.parse((term for term in terms if "=" in term), "A search for a tag")
    except ValueError, OverflowError:
        raise HTTPException(400, "Write a day as YYYY-MM-DD.") from None
    except StreamemoError as error:
        raise HTTPException(400, f"{error}.") from None
    return History(visit.db, [*visit.scope, tags], first, last, words, query.get("verdict", ""))


def _number(visit: Visit, key: str, default: float) -> float:
    try:
        number = float(visit.request.query_params.get(key, default))
    except ValueError:
        return default
    return number if 1 <= number <= 1e11 else default
