"""A supervisor's jobs, in real Chromium, against a real monitor with live calls."""

import contextlib
import json
import re
import signal

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from streamemo.cli.demo import COLD_CALL
from streamemo.console.store import database, verdicts
from tests.console.sites import HOSTILE, PASSWORD, Site, write_call_list
from tests.helpers import (
    PATIENCE_S,
    RATE,
    Process,
    dial,
    listen,
    posix_only,
    program,
    send_audio,
    wait_until,
)

pytestmark = posix_only
expect.set_options(timeout=1000 * PATIENCE_S)
# It keeps count of the page's tones, its notifications, and where its audio began to play.
SPIES = """
window.tones = 0; window.notified = []; window.plays = [];
addEventListener("playing", ({ target }) => plays.push(target.currentTime), true);
const start = OscillatorNode.prototype.start;
OscillatorNode.prototype.start = function (...all) { tones++; start.apply(this, all); };
window.Notification = class extends Notification {
  constructor(title, options) { super(title, options); notified.push(title); }
};
"""


@pytest.fixture
def browser():
    """Opens a page in a profile of its own. No script may fail, or load from another host."""
    faults = []
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program("chromium"))

        def open_page(url, name=None, **options):
            page = chromium.new_context(permissions=["notifications"], **options).new_page()
            page.add_init_script(SPIES)
            page.on("pageerror", faults.append)
            page.on("console", lambda said: "Security" in said.text and faults.append(said.text))
            page.on("request", lambda r: "//127.0.0.1:" in r.url or faults.append(r.url))
            page.goto(url)
            if name:
                page.get_by_label("Name").fill(name)
                page.get_by_label("Password").fill(PASSWORD)
                page.keyboard.press("Enter")
                expect(page.get_by_role("navigation", name="Pages")).to_be_visible()
                page.wait_for_load_state()  # a button does nothing until the scripts have run
            return page

        yield open_page
    assert faults == []


@pytest.fixture
def centre(listener, store, hook, speech, tmp_path):
    """A monitor with its console. `say` sends some seconds of the demo's caller down a call."""
    with contextlib.ExitStack() as stack:
        monitor = listener(
            *("audiosocket://:0?role=caller", "--workers", 0, "--idle-timeout", 300),
            *("--web", ":0", "--store", store, "--log", tmp_path / "log"),
            *("--clips", tmp_path / "clips", "--review-sample", 100),
            *("--call-list", write_call_list(tmp_path / "list.csv")),
            *("--webhook", hook.url),
        )
        site = Site(monitor)
        site.lines = {}

        def say(number, from_s, to_s):
            if number not in site.lines:
                site.lines[number] = stack.enter_context(dial(monitor.port, number))
            send_audio(site.lines[number], speech[from_s * RATE : to_s * RATE])

        site.say = say
        yield site


def button(within, name):
    return within.get_by_role("button", name=re.compile(rf"^\W*{name}( \w)?$"))


def played_from(page):
    return wait_until(lambda: page.evaluate("plays"))[0]


def test_two_supervisors_see_hear_take_and_close_an_alert(centre, browser, hook):
    lead, red = browser(centre.url, "lead"), browser(centre.url, "red")
    expect(lead.get_by_text("No calls just now")).to_be_visible()
    button(red, "Sound off").click()
    red.get_by_label("Menu for red").click()
    button(red, "Desktop notifications off").click()
    expect(button(red, "Desktop notifications on")).to_be_visible()
    red.keyboard.press("Escape")
    n_tones = red.evaluate("tones")

    centre.say(2, 0, 10)
    centre.say(1, 0, 10)
    expect(lead.locator("#floor .row")).to_have_count(2)
    expect(red.locator("#floor .row")).to_have_text(
        [re.compile("Agent 101.*" + re.escape(HOSTILE))]
    )
    lead.get_by_label("Team").select_option("blue")
    expect(lead.locator("#floor .row")).to_contain_text(["Agent 102"])
    lead.get_by_label("Team").select_option("")
    lead.get_by_role("link", name="Alerts").click()
    expect(lead.get_by_text("No open alerts")).to_be_visible()

    centre.say(1, 10, 27)
    expect(red.locator(".newest")).to_contain_text("Agent 101")
    expect(red).to_have_title(re.compile(r"^\(1\) Alert"))
    assert red.evaluate("notified")[0].startswith("Alert: agent 101")
    assert red.evaluate("tones") > n_tones
    card = lead.locator("#open .case")
    card.get_by_label("Note").fill("half typed")

    button(red, "Take it").click()
    expect(red.get_by_text("Taken by you")).to_be_visible()
    played_from(red)
    expect(card).to_contain_text("Taken by red")
    expect(card.get_by_label("Note")).to_have_value("half typed")
    expect(card.get_by_label("Note")).to_be_focused()
    expect(lead.locator(".newest")).to_have_count(0)

    red.get_by_label("Note").fill(HOSTILE)
    button(red, "Right").click()
    closed = lead.locator("#closed .case")
    expect(closed).to_contain_text(re.compile(r"red closed it as right at \d\d:.*<img"))
    button(red.locator(".deeds li").last, "Undo").click()
    expect(red.locator(".deeds")).to_contain_text("Undone by red")
    expect(closed).to_have_count(0)
    button(card, "Wrong").click()
    expect(red.locator(".deeds")).to_contain_text("lead closed it as wrong")
    expect(red.get_by_text("red listened to a clip")).to_be_visible()

    post = wait_until(lambda: hook.bodies)[0]
    assert post["text"].endswith(post["console_url"])
    from_link = browser(post["console_url"], "red")
    expect(from_link.get_by_role("heading", level=1)).to_have_text("Agent 101")
    assert [page.locator("img").count() for page in (lead, red, from_link)] == [0, 0, 0]


def test_no_verdict_is_given_by_a_double_click_or_by_typing_and_drafts_are_kept(centre, browser):
    for number in (1, 3, 4):
        centre.say(number, 0, 27)
    lead, red = (browser(f"{centre.url}/alerts", name) for name in ("lead", "red"))
    cards = lead.locator("#open .case")
    expect(cards).to_have_count(3)
    expect(red.locator("#open .case")).to_have_count(3)
    key = cards.first.get_attribute("data-key")
    mine, theirs = (page.locator(f'#open [data-key="{key}"]') for page in (lead, red))

    mine.get_by_label("Note").click()
    lead.keyboard.type("rang ")
    button(theirs, "Wrong").hover()
    for _ in range(2):
        red.mouse.down()
        red.mouse.up()
        red.wait_for_timeout(200)
    expect(lead.locator("#toast")).to_contain_text("red closed it as wrong")
    lead.keyboard.type("customer about a return")
    expect(mine.get_by_label("Note")).to_have_value("rang customer about a return")
    red.wait_for_timeout(600)
    button(theirs, "Undo").click()  # it has stayed under the pointer
    expect(theirs).to_contain_text("Waiting")
    lead.reload()
    expect(mine.get_by_label("Note")).to_have_value("rang customer about a return")
    lead.goto(f"{centre.url}/activity")
    expect(lead.locator("tbody tr")).to_contain_text(["Undid", "Closed an alert as wrong"])
    expect(lead.locator("tbody tr")).to_have_count(2)


def test_rows_hold_still_under_the_pointer_and_a_lost_console_is_plain(centre, browser):
    page = browser(centre.url, "lead")
    rows = page.locator("#floor .row")
    for number in (1, 2, 3):
        centre.say(number, 0, 10)
        expect(rows).to_have_count(number)
    order = [row.locator(".who b").inner_text() for row in rows.all()]
    numbers = [int(name[-1]) for name in order]
    rows.nth(1).hover()
    place = rows.nth(1).bounding_box()
    centre.say(numbers[2], 10, 27)
    centre.lines[numbers[0]].close()
    expect(page.locator(".newest")).to_contain_text(order[2])
    expect(rows.first).to_contain_text(order[2])  # once the pointer has rested
    expect(rows.locator(".who b")).to_have_text([order[2], order[1]])
    assert rows.nth(1).bounding_box() == place

    family = psutil.Process(centre.process.process.pid).children()
    try:
        for process in family:
            process.send_signal(signal.SIGSTOP)
        expect(page.get_by_text("The connection to the console is lost")).to_be_visible()
    finally:
        for process in family:
            process.send_signal(signal.SIGCONT)
    expect(page.locator("#offline")).to_be_hidden()
    centre.process.kill()
    expect(page).to_have_title(re.compile("Connection lost"))
    expect(page.locator("#status")).to_be_hidden()


def test_review_by_keyboard_a_missed_call_and_the_history(centre, browser):
    for number, to_s in ((1, 33), (2, 33), (3, 10), (4, 10)):
        centre.say(number, 0, to_s)
        centre.lines[number].close()
    page = browser(centre.url, "lead")
    client = centre.client("lead")
    wait_until(lambda: [row["analysed"] for row in client.rows()] == ["fully"] * 4)

    def press(key, then):
        page.wait_for_load_state()
        page.keyboard.press(key)
        expect(page.locator("main")).to_contain_text(then)

    press("3", "Was this alert right?")
    press("Space", "Was this alert right?")
    assert played_from(page) < 20 < page.locator("audio").evaluate("audio => audio.duration")
    press("w", re.compile(r"Before this.*Wrong", re.S))
    played_from(page)  # the next plays by itself
    page.keyboard.press("u")
    expect(page.get_by_text("Before this")).to_have_count(0)
    page.wait_for_load_state()
    page.keyboard.type("cwrong number")
    page.keyboard.press("Enter")
    press("r", re.compile(r"Before this.*Right", re.S))
    press("n", "That was the last one")
    press("n", "Was this alert right?")
    press("w", "Nothing to review")
    page.get_by_role("link", name="Random sample").click()
    press("r", "Rightly quiet")
    expect(page.get_by_text("Before this")).to_be_visible()

    page.get_by_role("heading", level=1).get_by_role("link").click()
    second = page.locator("#speech .speech").nth(1)
    expect(second).to_contain_text(re.compile(r"neutral \d+%"))
    second.get_by_role("button").click()
    assert played_from(page) == pytest.approx(float(second.get_attribute("data-start")), abs=0.5)
    expect(page.locator("audio")).to_have_js_property("paused", True)
    button(page, "Mark as missed").click()
    expect(page.get_by_text("lead marked it as missed")).to_be_visible()

    press("4", "50%of alerts judged right")
    expect(page.locator(".figures")).to_contain_text("1known to be missed")
    page.get_by_label("Verdict").select_option("right")
    button(page, "Search").click()
    expect(page.locator(".calls tbody tr")).to_have_count(1)
    with page.expect_download() as download:
        page.get_by_role("button", name="Export CSV").click()
    assert ",lead,wrong number," in download.value.path().read_text("utf-8-sig")


def test_the_demo_shows_a_busy_floor_that_fits_a_phone_and_a_wall(browser):
    demo = Process("demo", "--web", "--model", "classic")
    try:
        site = Site(demo)
        page = browser(site.link, color_scheme="dark")
        expect(page.locator("#floor .row").nth(15)).to_be_attached()
        call = page.locator(".newest a").first.get_attribute("href")
        for width, height in ((360, 740), (1366, 768), (3840, 2160)):
            page.set_viewport_size({"width": width, "height": height})
            for path in ("/", "/alerts", "/review", "/history", "/activity", call):
                page.goto(site.url + path)
                assert page.evaluate("document.documentElement.scrollWidth") <= width, path
                expect(button(page, "Take it")).to_be_in_viewport(ratio=1)
        demo.stop(signal.SIGINT)
    finally:
        demo.kill()


def test_a_transcript_marks_its_cues_follows_the_audio_and_is_only_for_those_who_may_hear_it(
    whisper_folder, store, serve, browser, tmp_path
):
    log, clips = tmp_path / "log", tmp_path / "clips"
    listen(COLD_CALL, "--roles", "caller,agent", "--words", "--log", log, "--clips", clips)
    (path,) = clips.glob("*.json")
    path.write_text(path.read_text().replace("Good morning", json.dumps(HOSTILE)[1:-1]))
    site = serve(log, "--clips", clips, "--store", store)
    lead = site.client("lead")
    address = wait_until(lambda: re.search(r'href="(/calls/\w+)"', lead.page("/alerts")))[1]
    assert site.client("red").get(address).status_code == 404

    page = browser(site.url + address, "lead")
    expect(page.locator(".transcript li").first).to_contain_text(HOSTILE)
    expect(page.locator(".transcript mark")).to_contain_text(["in charge"])
    page.locator(".transcript li", has_text="###").get_by_role("button").click()
    expect(page.locator(".transcript .playing")).to_contain_text("in charge")
    expect(page.locator("#speech .speech").last).to_contain_text("1.00")
    assert lead.page("/activity").count("Read a transcript") == 1

    button(page, "Right").click()
    expect(page.locator(".chip.right")).to_be_visible()
    with database.connect(store) as db:  # a calm voice must not be learnt as an angry one
        assert verdicts.judged_clips(db) == []
        assert verdicts.judged_alerts(db, None).alerts == []
