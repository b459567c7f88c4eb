// Tell of a new alert, or of a lost connection: by sound, a notification and a screen reader.

import { $, setText, toast } from "./dom.js";

let audio;

function showSettings() {
  const isBlocked = audio?.state === "suspended";
  setText($("#sound"), !localStorage.sound ? "Sound off" : isBlocked ? "Click to allow sound" : "Sound on");
  $("#sound").ariaPressed = Boolean(localStorage.sound);
  const isOn = Boolean(localStorage.notify) && window.Notification?.permission === "granted";
  setText($("#notify"), `Desktop notifications ${isOn ? "on" : "off"}`);
  $("#notify").ariaPressed = isOn;
}

// A browser lets a page make sound only after a click or a key press.
function allowSound() {
  if (!localStorage.sound) return;
  audio ??= Object.assign(new AudioContext(), { onstatechange: showSettings });
  audio.resume();
}

function chime(pitches) {
  if (!localStorage.sound || !audio) return;
  pitches.forEach((frequency, n) => {
    const [tone, level] = [new OscillatorNode(audio, { frequency }), new GainNode(audio)];
    const start = audio.currentTime + 0.2 * n;
    level.gain.setValueAtTime(0.35, start).exponentialRampToValueAtTime(0.001, start + 0.5);
    tone.connect(level).connect(audio.destination);
    tone.start(start);
    tone.stop(start + 0.5);
  });
}

// A CSS animation would have a floor of hundreds of calls laid out sixty times a second.
function flash(bar) {
  if (matchMedia("(prefers-reduced-motion)").matches) return;
  for (let n = 1; n <= 4; n++) setTimeout(() => bar.classList.toggle("flash"), 450 * n);
}

function notify(title, body, tag, url) {
  if ($("#notify").ariaPressed !== "true") return;
  try {
    const notification = new Notification(title, { body, tag });
    notification.onclick = () => {
      window.focus();
      if (url) location.href = url;
    };
  } catch {
    toast("This browser cannot show desktop notifications.");
  }
}

export function announceAlerts(alerts) {
  if (!alerts.length) return;
  $("#announcer").textContent = alerts[0].title;
  flash($(".newest"));
  for (const { title, text, id, url } of alerts) notify(title, text, id, url); // one for each id
  if (audio?.state !== "running") return;
  // Each open tab hears of an alert, and only the first that can make a noise does.
  navigator.locks.request(alerts[0].id, { ifAvailable: true }, (lock) => {
    if (lock) chime([660, 880, 1100]);
    return new Promise((resolve) => setTimeout(resolve, 5000));
  });
}

export function announceBlindness(text) {
  chime([440, 330]);
  notify("streamemo cannot see the calls", text, "blind");
}

$("#sound").onclick = () => {
  const wasBlocked = $("#sound").textContent.startsWith("Click");
  localStorage.sound = localStorage.sound && !wasBlocked ? "" : "on";
  allowSound();
  chime([660, 880, 1100]);
  showSettings();
};

$("#notify").onclick = async () => {
  const isWanted = $("#notify").ariaPressed !== "true";
  localStorage.notify = isWanted ? "on" : "";
  if (isWanted && (await window.Notification?.requestPermission()) !== "granted") {
    toast("The browser blocks notifications. Allow them in its settings for this site.");
  }
  showSettings();
};

for (const type of ["click", "keydown"]) addEventListener(type, allowSound);
addEventListener("storage", () => (allowSound(), showSettings()));
allowSound();
showSettings();
