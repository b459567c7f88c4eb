"""The frame of a self-contained HTML page. Callers escape their text with `safe`."""

import html
from collections.abc import Iterable, Sequence

from streamemo.text import printable

STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1d232a; max-width: 72rem; margin: 2rem auto;
  padding: 0 1rem; background: #fff }
h1 { margin-bottom: .2rem; overflow-wrap: anywhere } h2 { margin-top: 2rem }
.note, small { color: #5c6670 }
.warning { background: #fff4d6; border-left: 4px solid #e0a100; padding: .5rem .8rem }
.tiles { display: flex; flex-wrap: wrap; gap: .8rem; margin: 1.2rem 0 }
.tiles div { background: #f2f4f6; border-radius: 6px; padding: .6rem 1rem; min-width: 7rem }
.tiles b { display: block; font-size: 1.5rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .35rem .7rem; border-bottom: 1px solid #e3e6ea;
  vertical-align: top; overflow-wrap: break-word; max-width: 19rem }
td:last-child { max-width: 28rem }
img { max-width: 100% }
"""


def safe(text: object) -> str:
    return html.escape(printable(str(text)))


def tiles(figures: Iterable[tuple[str, str]]) -> str:
    cells = "".join(f"<div><b>{safe(value)}</b>{safe(name)}</div>" for name, value in figures)
    return f'<div class="tiles">{cells}</div>'


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are HTML already."""
    head = "".join(f"<th>{safe(heading)}</th>" for heading in headings)
    body = "\n".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in rows)
    return f"<table><tr>{head}</tr>\n{body}</table>"


def page(title: str, parts: Iterable[str]) -> bytes:
    policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{safe(title)}</title><style>{STYLE}</style><h1>{safe(title)}</h1>",
            *parts,
            "</html>\n",
        ]
    ).encode()
