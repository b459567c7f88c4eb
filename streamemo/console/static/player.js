// Play a clip or a recording from any element with `data-sound`. Times are on the call's timeline.

import { $, $$, toast } from "./dom.js";
import { refresh } from "./live.js";

const TRIES = 8; // a clip reaches its store a moment after its alert
const player = $("#player");
const audio = $("audio", player);
let playing; // the dataset of the element that began it
let loaded = {}; // the last sound that was fetched, and its address

async function fetchSound(url) {
  for (let tries = 1; ; tries++) {
    const response = await fetch(url).catch(() => null);
    if (!response) throw new Error("It cannot be played: the console cannot be reached.");
    if (response.ok) return response.blob();
    if (response.status !== 404 || tries === TRIES) throw new Error(await response.text());
    await new Promise((resolve) => setTimeout(resolve, 250));
  }
}

async function start(url, blob, from) {
  loaded = { url, blob };
  URL.revokeObjectURL(audio.src);
  audio.src = URL.createObjectURL(blob);
  audio.currentTime = Math.max(from, 0);
  player.hidden = false;
  await audio.play().catch(() => {}); // if the browser wants a click first, the player has a button
}

export async function play(element) {
  const wanted = (playing = { ...element.dataset });
  $("span", player).textContent = wanted.title || $("h1").textContent;
  try {
    const isHeld = loaded.url === wanted.sound && !isClip(wanted.sound);
    const blob = isHeld ? loaded.blob : await fetchSound(wanted.sound);
    if (playing === wanted) await start(wanted.sound, blob, wanted.from - wanted.origin);
    refresh();
  } catch (error) {
    toast(error.message);
  }
}

function isClip(url) {
  return url.endsWith("/clip");
}

export function playOrPause(element) {
  const isLoaded = !player.hidden && playing.sound === element.dataset.sound && playing.from === element.dataset.from;
  if (!isLoaded || audio.ended || element.dataset.to) play(element);
  else if (audio.paused) audio.play();
  else audio.pause();
}

// An alert's clip grows for ten seconds, so there may be more of it by now.
audio.onended = async () => {
  const [wanted, reached] = [playing, audio.duration];
  const longer = isClip(wanted.sound) && !wanted.to && (await fetchSound(wanted.sound).catch(() => null));
  if (longer?.size > loaded.blob.size && playing === wanted) start(wanted.sound, longer, reached);
};

function follow() {
  const at = Number(playing.origin) + audio.currentTime;
  if (playing.to && at >= playing.to) {
    audio.pause();
    delete playing.to;
  }
  for (const chart of $$(".chart")) {
    const head = $(".playhead", chart);
    head.hidden = player.hidden;
    head.style.left = `${(100 * (at - chart.dataset.from)) / chart.dataset.length}%`;
  }
  for (const row of $$("[data-start]")) {
    row.classList.toggle("playing", !audio.paused && row.dataset.start <= at && at < row.dataset.end);
  }
  if (!audio.paused) requestAnimationFrame(follow);
}

audio.onplaying = audio.onseeked = follow;

$("button", player).onclick = () => {
  audio.pause();
  player.hidden = true;
  follow();
};
