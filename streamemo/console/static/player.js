// Play a clip or a recording from any element with `data-sound`. Times are on the call's timeline.

import { $, $$, toast } from "./dom.js";
import { refresh } from "./live.js";

const TRIES = 8; // a clip reaches its store a moment after its alert
const player = $("#player");
const audio = $("audio", player);
let playing; // the dataset of the element that began it
let size;

async function fetchClip(url) {
  for (let tries = 1; ; tries++) {
    const response = await fetch(url);
    if (response.ok) return response.blob();
    if (response.status !== 404 || tries === TRIES) throw new Error(await response.text());
    await new Promise((resolve) => setTimeout(resolve, 250));
  }
}

async function start(source, from) {
  URL.revokeObjectURL(audio.src);
  size = source.size;
  audio.src = size ? URL.createObjectURL(source) : source;
  audio.currentTime = Math.max(from, 0);
  player.hidden = false;
  // Any other failure is an error event, or leaves the player's own button to press.
  await audio.play().catch(() => {});
}

export async function play(element) {
  const wanted = (playing = { ...element.dataset });
  $("span", player).textContent = wanted.title || $("h1").textContent;
  try {
    const source = wanted.sound.endsWith("/clip") ? await fetchClip(wanted.sound) : wanted.sound;
    if (playing === wanted) await start(source, wanted.from - wanted.origin);
    refresh();
  } catch (error) {
    toast(error.message);
  }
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
  const longer = size && !wanted.to && (await fetchClip(wanted.sound).catch(() => null));
  if (longer?.size > size && playing === wanted) start(longer, reached);
};

audio.onerror = () => toast("This browser cannot play that recording. Download it from the call's page.");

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
  for (const row of $$(".speech[data-start]")) {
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
