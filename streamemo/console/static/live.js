// Follow the server's messages, and say so when they stop.

import { announceAlerts, announceBlindness } from "./announce.js";
import { setServerTime, showTimes } from "./clocks.js";
import { $, $$, parse, setText } from "./dom.js";
import { showFloor, showFloorTimes } from "./floor.js";
import { reconcile } from "./lists.js";

const SILENCE_MS = 6000; // the server sends something every two seconds at most
const SWAP_MS = 600; // a click meant for one alert must not take the next
const title = document.title;
let source, wasBlind, isRefreshing, needsRefresh;
let heardAt = Date.now();
let changes = Number(document.body.dataset.changes);
let newestAlert = Number(sessionStorage.newestAlert ?? document.body.dataset.now);
let listensForAllTabs = false;

function connect() {
  source?.close();
  heardAt = Date.now();
  source = new EventSource(document.body.dataset.liveUrl);
  source.onmessage = ({ data }) => show(JSON.parse(data));
  source.onerror = () => setTimeout(() => source && source.readyState !== EventSource.OPEN && goOffline(), 500);
}

function show(message) {
  heardAt = Date.now();
  setServerTime(message.now);
  const wasOffline = document.body.classList.contains("offline");
  document.body.classList.remove("offline");
  $("#offline").hidden = true;
  showStatus(message);
  if (message.order) showFloor(message);
  if (wasOffline || message.changes !== changes || $("[data-live=always]")) refresh();
  changes = message.changes;
  for (const [name, values] of Object.entries(message.choices)) addChoices($(`select[name=${name}]`), values);
}

function showStatus({ status, blind, waiting, alerts }) {
  const before = $(".newest")?.dataset.key;
  reconcile($("#status"), parse(status));
  if (before && $(".newest") && $(".newest").dataset.key !== before) {
    const button = $(".newest button");
    button.disabled = true;
    setTimeout(() => (button.disabled = false), SWAP_MS);
  }
  setText($("#waiting"), String(waiting));
  $("#waiting").hidden = !waiting;
  document.title = `${waiting ? `(${waiting}) Alert · ` : ""}${blind ? "Warning · " : ""}${title}`;
  announceAlerts(alerts.filter(({ time }) => time > newestAlert));
  sessionStorage.newestAlert = newestAlert = Math.max(newestAlert, alerts[0]?.time ?? 0);
  if (blind && wasBlind === false) announceBlindness($("#status .blind span").textContent);
  wasBlind = blind;
}

function addChoices(select, values) {
  const known = new Set([...select.options].map((option) => option.value));
  for (const value of values) if (!known.has(value)) select.add(new Option(value, value));
  select.hidden = select.length < 2;
}

async function goOffline() {
  const banner = $("#offline");
  if (banner.hidden) {
    const text = "The connection to the console is lost. This page is out of date, and alerts will not appear. Trying again…";
    banner.replaceChildren(Object.assign(document.createElement("span"), { textContent: text }));
    banner.hidden = false;
    document.body.classList.add("offline");
    document.title = `Connection lost · ${title}`;
    announceBlindness(text);
  }
  if ((await fetch("/session").catch(() => null))?.status === 401) {
    banner.innerHTML = '<span>You are signed out, so alerts will not appear. <a href="/login">Sign in</a></span>';
  }
}

// Fetch this page again, and renew its live parts.
export async function refresh() {
  needsRefresh = true;
  if (isRefreshing || document.hidden || !$("[data-live]")) return;
  [isRefreshing, needsRefresh] = [true, false];
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(SILENCE_MS) });
    if (response.status === 404) location.reload();
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const items = $$("[data-steady] > *", page).map((item) => item.cloneNode(true));
    for (const list of response.ok ? $$("[data-live]") : []) {
      const fresh = page.getElementById(list.id);
      list.dataset.live = fresh.dataset.live;
      reconcile(list, [...fresh.children], items);
    }
    needsRefresh ||= !response.ok || Boolean($("[data-live] > :is(.gone, [data-stale])"));
  } catch {
    needsRefresh = true;
  }
  isRefreshing = false;
}

// A browser allows only six connections to a server, so of the hidden tabs only one keeps its own.
function suitVisibility() {
  if (!document.hidden || listensForAllTabs) return source || connect();
  source?.close();
  source = null;
}

function tick() {
  if (source && (Date.now() - heardAt > SILENCE_MS || source.readyState === EventSource.CLOSED)) {
    goOffline();
    connect();
  }
  if (needsRefresh) refresh();
  if (document.body.classList.contains("offline")) return;
  showTimes($("#floor") ? $("#status") : document);
  showFloorTimes();
}

export function goLive() {
  // Tabs that have chosen different teams each need their own alerts.
  const choice = document.body.dataset.liveUrl.replace(/[?&]floor=1/, "");
  navigator.locks.request(choice, () => {
    listensForAllTabs = true;
    suitVisibility();
    return new Promise(() => {});
  });
  document.addEventListener("visibilitychange", suitVisibility);
  suitVisibility();
  tick();
  setInterval(tick, 1000);
}
