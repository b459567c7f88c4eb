"""The console's templates, and its scripts and styles."""

import hashlib
from datetime import date, datetime
from importlib.resources import files

from markupsafe import Markup

from streamemo.tags import PEOPLE, Tags, in_usual_order
from streamemo.views.charts import make_templates

STATIC = {path.name: path.read_bytes() for path in files(__package__).joinpath("static").iterdir()}
STATIC["charts.css"] = files("streamemo.views").joinpath("shared/charts.css").read_bytes()
# It is in their addresses, so that browsers can keep them until an upgrade.
STATIC_VERSION = hashlib.sha256(b"".join(STATIC[name] for name in sorted(STATIC))).hexdigest()[:10]


def describe_moment(time_s: float) -> str:
    """In the console's local time, with the day unless that is today."""
    moment = datetime.fromtimestamp(time_s)
    return f"{moment:%H:%M:%S}" if moment.date() == date.today() else f"{moment:%Y-%m-%d %H:%M}"


def _score(score: float) -> str:
    """Rounded down, so that 1.00 is always an alert."""
    return f"{score:.3f}"[:-1]


def _people(tags: Tags) -> str:
    """`Agent 1042 · customer C-77`, or nothing if the tags name nobody."""
    return _upper_first(" · ".join([f"{key} {tags[key]}" for key in PEOPLE if key in tags][:2]))


def _upper_first(text: str) -> str:
    return text.strip()[:1].upper() + text.strip()[1:]


templates = make_templates(__package__, "templates")
templates.filters |= {"moment": describe_moment, "people": _people, "upper_first": _upper_first}
templates.filters |= {"usual_order": in_usual_order, "score": _score}
templates.globals["zone"] = lambda: datetime.now().astimezone().tzname()
templates.globals["static"] = f"/static/{STATIC_VERSION}"
templates.globals["base_style"] = Markup(STATIC["base.css"].decode())  # for before signing in
