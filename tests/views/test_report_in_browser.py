import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.helpers import DEMO, program, run_here, wait_until, write_log
from tests.logs import call_events

HOSTILE = """<img src=x onerror="document.title='run'"></td></script>{{7*7}}"""


@pytest.fixture
def page(tmp_path):
    recording = shutil.copy(DEMO, tmp_path / "a call #1?.ogg")
    file = {"url": recording.as_uri(), "digest": "d", "stream": 1}
    events = call_events("worst", "===AAA!", tags={"queue": "billing"}, start={"file": file})
    events[7]["start"] = 12.5
    events += call_events(HOSTILE, "A", tags={"queue": HOSTILE, HOSTILE: "v"})
    for n in range(60):
        events += call_events(f"calm-{n}", "=" * (n + 1), tags={"queue": "sales"})
    run_here("report", write_log(tmp_path / "log", events), "-o", tmp_path / "day.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        page, faults = browser.new_page(), []
        page.on("pageerror", faults.append)
        page.on("console", faults.append)
        page.on("request", lambda r: r.url.startswith("file:") or faults.append(r.url))
        page.goto((tmp_path / "day.html").as_uri())
        yield page
        assert (faults, page.title()) == ([], "Calls")


def test_a_manager_searches_sorts_and_listens(page):
    names = page.locator("#list tbody tr:visible .name")
    expect(names).to_have_count(25)
    expect(names.first).to_contain_text("worst")
    expect(names.nth(1)).to_contain_text(HOSTILE)
    expect(page.locator("img")).to_have_count(0)

    page.get_by_role("searchbox").fill("Queue=Sales calm-5")
    expect(names).to_have_count(11)
    page.get_by_role("button", name="Length").click()
    expect(names.first).to_contain_text("calm-59")
    page.get_by_role("button", name="Length").click()
    expect(names.last).to_contain_text("calm-59")

    page.get_by_role("searchbox").fill("did not calm down")
    page.get_by_role("button", name="Play from 0:12").click()
    audio = page.locator("audio")
    expect(audio).to_have_js_property("readyState", 4)
    expect(audio).to_have_js_property("paused", False)
    wait_until(lambda: audio.evaluate("audio => audio.played.length"))
    assert 12.5 <= audio.evaluate("audio => audio.played.start(0)") < 12.6
