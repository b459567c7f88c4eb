// The floor's rows. Those that are far off the screen are drawn only when they come near it.

import { showTimes } from "./clocks.js";
import { $, parse } from "./dom.js";
import { arrange, reconcile, renew } from "./lists.js";

const list = $("#floor");
const elements = new Map([...(list?.children ?? [])].map((row) => [row.dataset.key, row]));
const undrawn = new Map();
const near = new Set();
const observer = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      isIntersecting ? near.add(target) : near.delete(target);
      if (isIntersecting) draw(target.dataset.key);
    }
  },
  { rootMargin: "50%" },
);

function draw(key) {
  if (!undrawn.has(key)) return;
  const isNew = !elements.has(key);
  elements.set(key, renew(elements.get(key), parse(undrawn.get(key))[0]));
  undrawn.delete(key);
  if (isNew) adopt(elements.get(key));
}

function adopt(row) {
  row.search = location.search; // the choice of team and queue
  observer.observe(row);
}

elements.forEach(adopt);

export function showFloor({ summary, order, rows }) {
  reconcile($("#summary"), parse(summary));
  for (const [key, html] of Object.entries(rows)) {
    undrawn.set(key, html);
    if (!elements.has(key) || near.has(elements.get(key))) draw(key);
  }
  $("#held").hidden = !arrange(list, order.map((key) => elements.get(key)));
  for (const [key, row] of elements) {
    if (row.isConnected) continue;
    observer.unobserve(row);
    near.delete(row);
    elements.delete(key);
    undrawn.delete(key);
  }
}

export function showFloorTimes() {
  for (const row of near) if (!row.matches(".gone")) showTimes(row);
}
