// Times that count up. They go by the server's clock, since a laptop's may be wrong.

import { $$, setText } from "./dom.js";

let offset = document.body.dataset.now - Date.now() / 1000;

export function setServerTime(now) {
  offset = now - Date.now() / 1000;
}

function clock(seconds) {
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  const pad = (number) => String(number).padStart(2, "0");
  return `${hours ? `${hours}:${pad(minutes)}` : minutes}:${pad(seconds % 60)}`;
}

function ago(seconds) {
  if (seconds < 60) return `${seconds} s ago`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ago`;
  return `${Math.floor(seconds / 3600)} h ago`;
}

export function showTimes(within) {
  const since = (time) => Math.max(Math.floor(Date.now() / 1000 + offset - time), 0);
  for (const time of $$("[data-since]", within)) setText(time, clock(since(time.dataset.since)));
  for (const time of $$("[data-ago]", within)) setText(time, ago(since(time.dataset.ago)));
}
