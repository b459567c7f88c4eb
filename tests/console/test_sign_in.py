import re
import ssl
import stat
from datetime import UTC, datetime, timedelta

import pytest

from streamemo.clips.names import new_name
from streamemo.console import throttle
from streamemo.console.app import ROUTES
from tests.console.sites import PASSWORD
from tests.helpers import certificate, free_port, refusal, run, run_here, write_log
from tests.logs import call_events


@pytest.fixture
def log(tmp_path):
    """Each team has a live call with an alert and a clip."""
    events = []
    for team in ("red", "blue"):
        call = call_events(f"call-of-{team}", "A!", datetime.now(UTC), {"team": team}, reason=None)
        call[-1] |= {"id": f"alert-{team}", "clip": new_name(99), "clip_start": 0}
        (tmp_path / call[-1]["clip"]).write_bytes(team.encode())
        events += call
    notice = {
        "type": "notice",
        "kind": "refused",
        "message": "call-of-blue",
        "time": call[0]["time"],
    }
    return write_log(tmp_path / "log", [*events, notice])


def test_the_printed_link_works_once_and_only_until_there_are_users(serve, log, tmp_path):
    site = serve(log, "--store", store := tmp_path / "new.db")
    client = site.client()
    assert site.stranger().get(site.link).status_code == 401
    assert "call-of-red" in client.page("/alerts")
    assert stat.S_IMODE(store.stat().st_mode) == 0o600
    second = re.search(r"http\S+", site.process.messages.get())[0]
    run("user", "add", "lead", "--store", store, stdin=PASSWORD.encode())
    assert [client.get("/").status_code, site.stranger().get(second).status_code] == [401, 401]


def test_only_the_health_check_needs_no_sign_in(serve, log, store):
    stranger = serve(log, "--store", store).stranger()
    for method, path in map(str.split, ROUTES):
        assert stranger.request(method, re.sub("[{}]", "", path)).status_code == 401, path
    answer = stranger.get("/alerts/a-1?x=y", headers={"Accept": "text/html"})
    assert answer.headers["location"] == "/login?next=%2Falerts%2Fa-1%3Fx%3Dy"
    assert stranger.page("/health") == "ok\n"
    for target in ("//example.com", "/\\example.com", "/\t/example.com", "https://example.com"):
        form = {"name": " Lead", "password": PASSWORD, "next": target}
        assert stranger.post("/login", data=form).headers["location"] == "/"


def test_a_limited_user_meets_no_other_team_anywhere(serve, log, store, tmp_path):
    site = serve(log, "--store", store, "--clips", tmp_path)
    lead, red = site.client("lead"), site.client("red")
    (own,) = red.open_cases()
    (other,) = set(lead.open_cases()) - {own}
    call = lead.get("/alerts/alert-blue").headers["location"]
    assert [red.page(f"{own}/clip"), lead.page(f"{other}/clip")] == ["red", "blue"]
    assert lead.send_form(other, action="take", revision=0).status_code == 204
    case = other.rpartition("/")[2]
    for path in ("/", "/alerts", "/review", "/history", "/history.csv", "/account"):
        for query in ("", f"?again={case}", f"?after={case}", "?q=call-of"):
            assert "blue" not in red.page(path + query), path + query
        assert "call-of-blue" not in red.page(f"{path}?team=blue&q=team=blue")
    assert "call-of-blue" in str(next(lead.messages()))
    message = str(next(red.messages()))
    assert ("call-of-red" in message, "blue" in message) == (True, False)
    for path in ("/alerts/alert-blue", f"{other}/clip", call, f"{call}/recording"):
        assert red.get(path).status_code == 404
    for path in (other, f"{other}/undo", f"{call}/missed"):
        assert red.send_form(path, action="take", revision=1).status_code == 404
    assert red.get("/activity").status_code == 403
    assert re.findall(r"<td>(\w+)\s*<td class=.who.>Listened", lead.page("/activity")) == [
        "lead",
        "red",
    ]

    assert lead.send_form(own, action="right", revision=0).status_code == 204
    assert red.send_form(f"{own}/undo", action=2).status_code == 403


def test_when_an_id_is_used_again_each_team_sees_only_its_own_part(serve, store, tmp_path):
    now, events = datetime.now(UTC), []
    for n, team in enumerate(("red", "blue")):
        tags, start = {"team": team, "customer": f"{team}-1"}, {"continues": "s#0"} if n else {}
        began = now + timedelta(seconds=5 * n - 9)
        events += call_events(
            "ext", "A!", began, tags, None if n else "idle", start, stream=f"s#{n}"
        )
        events[-2 + n]["id"] = f"alert-{team}"
    site = serve(write_log(tmp_path / "log", events), "--store", store)
    lead, red = site.client("lead"), site.client("red")
    call = lead.get("/alerts/alert-blue").headers["location"]
    assert (lead.page(call).count("Alert at"), red.page(call).count("Alert at")) == (2, 1)
    (other,) = set(lead.open_cases()) - set(red.open_cases())
    lead.send_form(other, action="right", revision=0, note="blue note")
    for path in ("/", "/alerts", "/review", "/history", "/history.csv", call):
        assert "blue" not in red.page(path), path


def test_other_sites_and_other_hosts_are_refused(serve, log, store):
    client = serve(log, "--store", store).client("lead")
    case, form = client.open_cases()[0], {"action": "right", "revision": 0}
    assert client.post(case, data=form).status_code == 403
    form["form_token"] = re.search(r'"form_token" value="(\w+)"', client.page("/"))[1]
    for headers in (
        {"Origin": "http://example.com"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        assert client.post(case, data=form, headers=headers).status_code == 403
        assert client.get("/history.csv", headers=headers).status_code == 403
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert client.get("/alerts", headers=link).status_code == 200
    for host in ("example.com", "127.0.0.1.example.com", "localhost@example.com", ""):
        assert client.get("/", headers={"Host": host}).status_code == 400
    assert client.post(case, data=form | {"note": "a" * 99_999}).status_code == 413
    assert len(client.open_cases()) == 2


def test_guessing_is_stopped_and_a_forged_address_does_not_help(serve, log, store):
    site = serve(log, "--store", store)
    statuses = []
    for n, password in enumerate(["wrong"] * 5 + [PASSWORD]):
        guesser = site.stranger(headers={"X-Forwarded-For": f"192.0.2.{n}"})
        answer = guesser.post("/login", data={"name": "lead", "password": password})
        statuses.append(answer.status_code)
    assert statuses == [401] * 5 + [429]
    assert "call-of-red" in site.client("red").page("/alerts")


def test_the_throttle_counts_by_name_and_by_address_and_forgets():
    limits = throttle.Throttle()
    assert [limits.wait_s("a", "x", now_s) for now_s in range(6)] == [0] * 5 + [295]
    assert [limits.wait_s("a", "y", 6), limits.wait_s("a", "x", 300)] == [0, 0]
    assert sum(not limits.wait_s(f"name {n}", "z", 999) for n in range(99)) == 30
    assert sum(not limits.wait_s("b", f"address {n}", 999) for n in range(99)) == 50


def test_signing_out_a_new_password_and_removal_each_end_sessions(serve, log, store):
    site = serve(log, "--store", store)
    first, second, red = site.client("lead"), site.client("lead"), site.client("red")
    change = {"password": PASSWORD, "new": "another one", "again": "another one"}
    assert first.send_form("/account", **change | {"password": "wrong"}).status_code == 401
    assert first.send_form("/account", **change).status_code == 303
    assert [first.get("/").status_code, second.get("/").status_code] == [200, 401]
    copy = site.stranger(cookies=dict(first.cookies))
    first.send_form("/logout")
    assert copy.get("/").status_code == 401
    next(messages := red.messages())
    run_here("user", "remove", "RED", "--store", store)
    assert len(list(messages)) < 3  # the stream ends


def test_users_are_listed_and_their_passwords_are_hashed(tmp_path):
    def user(*arguments, password=PASSWORD):
        return run("user", *arguments, cwd=tmp_path, stdin=f"{password}\r\n".encode())

    assert "no console database" in user("list").stderr
    assert "8 to" in user("add", "a", password="short").stderr
    assert "--only takes KEY=VALUE" in user("add", "a", "--only", "red").stderr
    user("add", "North Lead", "--only", "team=north", "--only", "team=west", "--admin")
    assert "already" in user("add", "north lead").stderr
    assert user("list").stdout == "north lead (administrator; only calls with team north or west)\n"
    stored = (tmp_path / "streamemo-console.db").read_bytes()
    assert (PASSWORD.encode() in stored, b"$argon2id$" in stored) == (False, True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--web 0.0.0.0:0", "TLS"),
        ("--web-url https://calls.example.com", "TLS"),
        ("--web 0.0.0.0:0 --web-proxy 192.0.2.1 --web-url https://example.com", "needs users"),
        ("--web-proxy 127.0.0.1 --web-url https://example.com", "needs users"),
        ("--web-proxy 127.0.0.1", "--web-url"),
        ("--web-proxy 127.0.0.1 --web-url http://example.com", "https://"),
        ("--web-url https://example.com/console", "no path"),
        ("--tls-cert missing.pem", "cannot use --tls-cert"),
    ],
)
def test_it_is_never_opened_to_other_machines_unguarded(log, tmp_path, flags, message):
    assert message in refusal(
        "serve", log, "--store", tmp_path / "db", *flags.split(), run=run_here
    )


def test_tls(serve, log, store, tmp_path):
    cert, key = certificate(tmp_path)
    site = serve(log, "--store", store, "--tls-cert", cert, "--tls-key", key)
    client = site.client("red", verify=ssl.create_default_context(cafile=cert))
    assert (site.url[:6], [cookie.secure for cookie in client.cookies.jar]) == ("https:", [True])


def test_behind_a_proxy_guesses_are_counted_by_the_address_that_it_saw(serve, log, store):
    port, url = free_port(), "https://calls.example.com"
    flags = f"--web :{port} --web-proxy 127.0.0.1 --web-url {url}"
    proxy = serve(log, "--store", store, *flags.split()).stranger(
        base_url=f"http://127.0.0.1:{port}"
    )

    def sign_in(password, addresses):
        headers = {"Host": "calls.example.com", "Origin": url, "X-Forwarded-For": addresses}
        form = {"name": "lead", "password": password}
        return proxy.post("/login", data=form, headers=headers).status_code

    assert [sign_in("wrong", f"192.0.2.{n}, 192.0.2.9") for n in range(6)] == [401] * 5 + [429]
    assert sign_in(PASSWORD, "192.0.2.8") == 303
