// Connect the page's parts.

import { $, $$, toast } from "./dom.js";
import "./keys.js";
import { watch } from "./lists.js";
import { goLive, refresh } from "./live.js";
import { restoreNotes } from "./notes.js";
import { play, playOrPause } from "./player.js";

const DOUBLE_CLICK_MS = 600;

$$("[data-live], #floor, #summary, #status").forEach(watch);
restoreNotes(document);
goLive();

// The second click of a double one would land on whatever has taken the button's place.
let last = {};
addEventListener("click", (event) => {
  if (!event.detail || !event.target.closest("form[method=post] button")) return;
  const { x, y, timeStamp } = event;
  if (timeStamp - last.timeStamp < DOUBLE_CLICK_MS && Math.hypot(x - last.x, y - last.y) < 5) event.preventDefault();
  last = { x, y, timeStamp };
});

addEventListener("click", ({ target }) => {
  const element = target.closest("[data-sound]");
  if (element) playOrPause(element);
});

// An action is sent from here, so that a refusal is told in place and the note is not lost.
addEventListener("submit", async (event) => {
  const address = event.target.getAttribute("action");
  if (!/^\/(cases|calls)\//.test(address)) return;
  event.preventDefault();
  if (event.target.ariaBusy) return;
  event.target.ariaBusy = true;
  const body = new URLSearchParams(new FormData(event.target, event.submitter));
  const next = body.get("next");
  body.delete("next");
  const response = await fetch(address, { method: "POST", body }).catch(() => null);
  if (response?.ok && next) return location.assign(next);
  if (response?.status === 409 && event.target.closest(".review")) {
    sessionStorage.toast = await response.text();
    return location.assign(next);
  }
  if (!response?.ok) toast(response ? await response.text() : "That was not saved: the console cannot be reached.");
  await refresh();
  event.target.ariaBusy = null;
});

$("#choices").onchange = ({ currentTarget, target }) => {
  sessionStorage.choosing = target.name;
  currentTarget.submit();
};
$(`#choices [name="${sessionStorage.choosing}"]`)?.focus();
if (sessionStorage.toast) toast(sessionStorage.toast);
delete sessionStorage.choosing;
delete sessionStorage.toast;

$("#theme").onclick = () => {
  const root = document.documentElement;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = root.dataset.theme = isDark ? "light" : "dark";
};

const wanted = CSS.escape(new URLSearchParams(location.search).get("play") ?? "");
const first = $(`[data-case="${wanted}"] .play, [data-autoplay] [data-case] .play`);
if (first) play(first);
