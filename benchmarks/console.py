"""The console: how soon an alert is on screen under load, and its pages with a month of calls.

The sender and the browsers run on the same cores as the monitor. Everything is on loopback.
"""

import contextlib
import json
import random
import re
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import httpx2
import numpy as np
import psutil
import soundfile
from playwright.sync_api import sync_playwright

from benchmarks.common import STREAMEMO, memory_mb, of_type, print_table, run_parts
from benchmarks.recordings import logged_calls, measured, write_log
from benchmarks.senders import PACKET_BYTES, Rtp, Server, call_audio, send_live
from streamemo.cli.demo import CALL
from streamemo.console.store import cases, database, users
from tests.helpers import parse, pieces, raw

N_CALLS, N_BROWSERS, DURATION_S = 500, 20, 75
N_ANGRY, ANGRY_APART_TICKS = 20, 125
N_DAYS, N_MONTH_CALLS = 30, 100_000
# It notes when each alert has been painted, and how late a timer runs, as a key press would.
WATCH = """() => {
  window.seen = {}; window.late = [];
  new MutationObserver(() => {
    const key = document.querySelector(".newest")?.dataset.key;
    if (key) requestAnimationFrame(() => setTimeout(() => (seen[key] ??= Date.now() / 1000)));
  }).observe(document.querySelector("#status"), { childList: true });
  const probe = (due = performance.now() + 250) =>
    setTimeout(() => (late.push(performance.now() - due), probe()), 250);
  probe();
}"""


class PartlyAngry(Rtp):
    """The first calls are the demo's caller, one after another. The rest are the service calls."""

    def __init__(self, address, packets):
        angry = pieces(raw(soundfile.read(CALL)[0][:, 0], "ULAW"), PACKET_BYTES)[:-1]
        super().__init__(address, [*packets, b"\xff" * PACKET_BYTES, *angry], 0)
        self._silence, self._n_angry = len(packets), len(angry)

    def send(self, call, tick, index):
        if call < N_ANGRY:
            played = tick - call * ANGRY_APART_TICKS
            index = self._silence + (played + 1 if 0 <= played < self._n_angry else 0)
        super().send(call, tick, index)


class Follower:
    """It reads the floor's messages as a browser does, but draws nothing. Or it never reads."""

    def __init__(self, client, reads=True):
        self._socket, self._chunks = socket.socket(), []
        if not reads:
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
        self._socket.connect((client.base_url.host, client.base_url.port))
        cookie = "; ".join(map("=".join, client.cookies.items()))
        request = f"GET /live?floor=1 HTTP/1.1\r\nHost: localhost\r\nCookie: {cookie}\r\n\r\n"
        self._socket.sendall(request.encode())
        if reads:
            threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        while data := self._socket.recv(1 << 20):
            self._chunks.append((time.time(), data[: 1 << 14]))  # alerts come before the rows

    def seen(self):
        found = [
            (key, at) for at, data in self._chunks for key in re.findall(rb'"id":"(.*?)"', data)
        ]
        return {key.decode(): at for key, at in reversed(found)}


def signed_in(process):
    while not (link := re.search(rb"(http\S+)(/login\S+)", process.stderr.readline())):
        assert process.poll() is None
    client = httpx2.Client(base_url=link[1].decode(), trust_env=False, timeout=60)
    client.get(link[2].decode())
    return client


def open_pages(playwright, client, n_pages):
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    pages = []
    for _ in range(n_pages):
        context = browser.new_context(viewport={"width": 1366, "height": 768})
        url = str(client.base_url)
        context.add_cookies(
            [{"name": k, "value": v, "url": url} for k, v in client.cookies.items()]
        )
        pages.append(context.new_page())
        pages[-1].goto(url)
        pages[-1].evaluate(WATCH)
    return pages


def spread(seconds):
    return f"{1000 * np.median(seconds):.0f}, {1000 * max(seconds):.0f}" if len(seconds) else ""


def watch_clips(client, store, delays_s, done):
    """As soon as an alert can be known of, ask for its clip until that comes."""
    with database.connect(store) as db:
        while not done.wait(0.1):
            for case, at in db.execute("SELECT id, time FROM cases").fetchall():
                if case not in delays_s and client.get(f"/cases/{case}/clip").is_success:
                    delays_s[case] = time.time() - at


class Audience:
    """Twenty browsers on the floor, and one more that has stalled."""

    def __init__(self, playwright, client, n_pages):
        self._pages = open_pages(playwright, client, n_pages)
        self._followers = [Follower(client) for _ in range(N_BROWSERS - n_pages)]
        self._stalled = Follower(client, reads=False)

    def figures(self, store):
        """The bar shows the newest alert, so one counts as shown once it or a later one is."""
        with database.connect(store) as db:
            raised = dict(db.execute("SELECT id, time FROM cases"))

        def delays_s(browsers):
            return [
                min((at for key, at in seen.items() if raised[key] >= at_s), default=np.inf) - at_s
                for seen in browsers
                for at_s in raised.values()
            ]

        late_ms = [ms for page in self._pages for ms in page.evaluate("late")]
        return {
            "Chromium, scripted": f"{len(self._pages)}, {len(self._followers)}",
            "Alerts": len(raised),
            "Painted": spread(delays_s(page.evaluate("seen") for page in self._pages)),
            "Received": spread(delays_s(each.seen() for each in self._followers)),
            "The page's delay": f"{np.percentile(late_ms, 99):.0f}",
        }


def monitor_under_load(packets, folder, n_pages):
    """With no pages, there is no console and there are no clips."""
    log, store, clips_s, done = folder / "log", folder / "db", {}, threading.Event()
    flags = ["--web", ":0", "--store", store, "--clips", folder / "clips"] * bool(n_pages)
    server = Server("rtp", "--log", log, "--tag", "team=north", *flags)
    with sync_playwright() as playwright:
        if n_pages:
            client = signed_in(server.process)
            audience = Audience(playwright, client, n_pages)
            threading.Thread(target=watch_clips, args=(client, store, clips_s, done)).start()
        cpu_s, began = server.cpu_s(), time.monotonic()
        send_live(PartlyAngry(server.address, packets), len(packets), range(N_CALLS), DURATION_S)
        cores, memory = (server.cpu_s() - cpu_s) / (time.monotonic() - began), server.memory_mb()
        time.sleep(2)
        done.set()
        figures = audience.figures(store) if n_pages else {}
    server.stop()
    ends = of_type(parse(log.read_text()), "stream_end")
    return figures | {
        "Run": "`listen --web --clips`" if n_pages else "`listen` alone",
        "Clip": spread(list(clips_s.values())),
        "Packets lost": sum(end["lost_packets"] for end in ends),
        "Not analysed": f"{sum(e['unanalysed_time'] for e in ends) / N_CALLS / DURATION_S:.1%}",
        "Cores, MB": f"{cores:.2f}, {memory:.0f}",
    }


def replayed(earlier_log, folder):
    """A run's events are logged again at their own pace, as if the monitor had other cores."""
    log, store, events = folder / "log", folder / "db", parse(earlier_log.read_text())
    log.write_text("")
    with serving(log, store) as (client, *_), sync_playwright() as playwright:
        audience = Audience(playwright, client, N_BROWSERS)
        shift = datetime.now(UTC) - datetime.fromisoformat(events[0]["time"])
        with log.open("a", buffering=1) as file:
            for event in events:
                due = datetime.fromisoformat(event["time"]) + shift
                time.sleep(max((due - datetime.now(UTC)).total_seconds(), 0))
                print(json.dumps(event | {"time": due.isoformat()}), file=file)
        return audience.figures(store) | {"Run": "`serve`, on a replayed log"}


def live(data):
    """Delays are in milliseconds: the median and the worst, or the page's 99th percentile."""
    packets = call_audio(data)
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(tempfile.mkdtemp(dir=scratch)) for _ in range(4)]
        runs = [
            monitor_under_load(packets, folder, n_pages)
            for folder, n_pages in zip(folders, (0, 1, N_BROWSERS), strict=False)
        ]
        runs.append(replayed(folders[0] / "log", folders[-1]))
    headings = ["Run", *(key for key in runs[1] if key != "Run")]
    print_table(headings, ([run.get(key, "") for key in headings] for run in runs))


@contextlib.contextmanager
def serving(log, store):
    """A signed-in client, the seconds until it was up to date, and the process."""
    began, command = time.monotonic(), [*STREAMEMO, "serve", log, "--web", ":0", "--store", store]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        try:
            client = signed_in(process)
            while re.search("Catching up|is starting", client.get("/").text):
                time.sleep(0.1 if time.monotonic() - began < 5 else 1)
            yield client, time.monotonic() - began, process
        finally:
            process.terminate()


def judge_most_alerts(store):
    """Returns the page of one call."""
    rng = random.Random(0)
    with database.connect(store) as db:
        db.execute("PRAGMA synchronous = OFF")
        for (case,) in db.execute("SELECT id FROM cases").fetchall():
            if rng.random() < 0.8:
                cases.act(db, case, 0, users.OPERATOR, cases.TAKE, "")
                cases.act(db, case, 1, users.OPERATOR, rng.choice(["right", "wrong"]), "a note")
    return f"/calls/{case.partition('-')[0]}"


def seconds_for(client, path):
    began = time.monotonic()
    client.get(path).raise_for_status()
    return time.monotonic() - began


def month(data):
    """A 40-seat centre's calls, over ten hours of each day."""
    rng, today = np.random.default_rng(0), datetime.now(UTC).replace(hour=0, minute=0)
    days, hours = rng.integers(N_DAYS, size=N_MONTH_CALLS), rng.uniform(8, 18, N_MONTH_CALLS)
    times = sorted(
        today + timedelta(-1 - int(d), hours=h) for d, h in zip(days, hours, strict=True)
    )
    whole = f"from={date.today() - timedelta(N_DAYS)}"
    with tempfile.TemporaryDirectory() as scratch:
        log, store = Path(scratch, "log"), Path(scratch, "db")
        write_log(log, logged_calls(data), times=times)
        with serving(log, store) as (_, first_s, process):
            rows = [["the first start", f"{first_s:.0f} s, {memory_mb(process):.0f} MB"]]
        call = judge_most_alerts(store)
        sizes = ", ".join(f"{path.stat().st_size / 1e6:,.0f} MB" for path in (log, store))
        with serving(log, store) as (client, again_s, process):
            read_mb = psutil.Process(process.pid).io_counters().read_chars / 1e6
            rows += [["the log and the database", sizes]]
            rows += [["a restart", f"{again_s:.1f} s, {read_mb:.0f} MB read"]]
            searches = ("", "&team=team 1", "&q=customer=C0000777", "&verdict=wrong", "&page=1000")
            paths = [
                "/",
                "/alerts",
                "/review",
                "/review?team=team 1",
                call,
                "/activity",
                "/history",
            ]
            for path in paths + [f"/history?{whole}{search}" for search in searches]:
                name = path.replace(call, "a call").replace(whole, "30 days")
                rows.append([name, spread([seconds_for(client, path) for _ in range(7)]) + " ms"])
            rows.append(["30 days as CSV", f"{seconds_for(client, f'/history.csv?{whole}'):.1f} s"])
            seconds, _ = measured("tune", "--store", store, "-o", Path(scratch, "rules.toml"))
            rows.append(["`tune --store`", f"{seconds:.1f} s"])
            seconds, _ = measured("erase", "--store", store, "--tag", "customer=C0000007")
            rows.append(["`erase --store`", f"{seconds:.1f} s"])
    print_table(["", "Median and worst"], rows)


if __name__ == "__main__":
    run_parts(live, month)
