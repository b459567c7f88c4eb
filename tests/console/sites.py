"""Real consoles for the tests, and clients that are signed in to them."""

import csv
import io
import json
import re
import uuid

import httpx2

from streamemo.console.store import database, users
from tests.helpers import PATIENCE_S, wait_until

PASSWORD = "correct horse"
HOSTILE = """<img src=x onerror="document.title='run'"></script>{{7*7}}"""
TEAMS = {1: "red", 2: "blue", 3: "red", 4: "red"}  # of the calls, by their numbers


def add_users(store):
    """`lead` sees everything, and `red` only that team's calls."""
    database.prepare(store, create=True)
    with database.connect(store) as db:
        users.add_user(db, "lead", PASSWORD, [], is_admin=True)
        users.add_user(db, "red", PASSWORD, ["Team=RED"], is_admin=False)
    return store


def write_call_list(path):
    with path.open("w", newline="") as file:
        rows = ([uuid.UUID(int=n), team, f"10{n}", HOSTILE] for n, team in TEAMS.items())
        csv.writer(file).writerows([["call", "team", "agent", "queue"], *rows])
    return path


class Site:
    """The console that a `Process` has announced."""

    def __init__(self, process):
        self.process = process
        while not (
            said := re.search(r"console at (\S+)", process.messages.get(timeout=PATIENCE_S))
        ):
            pass
        self.link, self.url = said[1], said[1].partition("/login")[0]

    def stranger(self, **options):
        return Client(**{"base_url": self.url, "trust_env": False, "timeout": PATIENCE_S} | options)

    def client(self, name=None, **options):
        """With no name, it follows the printed link. It waits for the console to catch up."""
        client, form = self.stranger(**options), {"name": name, "password": PASSWORD}
        answer = client.post("/login", data=form) if name else client.get(self.link)
        assert answer.status_code == 303
        wait_until(lambda: not re.search("Catching up|is starting", client.page("/")))
        return client


class Client(httpx2.Client):
    def page(self, path):
        return self.get(path).raise_for_status().text

    def send_form(self, path, **fields):
        token = re.search(r'name="form_token" value="(\w+)"', self.page("/account"))[1]
        return self.post(path, data=fields | {"form_token": token})

    def open_cases(self):
        """Their addresses."""
        inbox = self.page("/alerts").partition("<main")[2]
        return re.findall(r'action="(/cases/[\w-]+)" class="verdict"', inbox)

    def rows(self, query="from=2000-01-01"):
        text = self.get(f"/history.csv?{query}").raise_for_status().content.decode("utf-8-sig")
        return list(csv.DictReader(io.StringIO(text)))

    def messages(self):
        with self.stream("GET", "/live?floor=1") as answer:
            for line in answer.iter_lines():
                if line.startswith("data: "):
                    yield json.loads(line.removeprefix("data: "))
