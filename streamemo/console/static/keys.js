// Keyboard shortcuts. `data-page-key` works anywhere; `data-key-press`, within the item in focus.

import { $, $$ } from "./dom.js";

function step(by) {
  const items = $$("main :is(a, .case)[data-key]");
  const place = items.findIndex((item) => item.contains(document.activeElement));
  items[Math.max(place + by, 0)]?.focus({ focusVisible: true });
}

// With nothing in focus, a key acts only where there is no doubt which case is meant.
function currentItem() {
  const cases = $$("#cases .case:has([name=revision])");
  return document.activeElement.closest(".case") ?? $("[data-keys-here]") ?? (cases.length < 2 && (cases[0] ?? $("#cases")));
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("[name=note]") && ["Escape", "Enter"].includes(event.key)) {
    event.preventDefault();
    event.target.closest(".case")?.focus({ focusVisible: true }) ?? event.target.blur();
  }
  if (event.target.matches("input, select, textarea")) return;
  const isPlay = event.key === " " && $("[data-keys-here]") && !event.target.matches("button, audio");
  const key = isPlay ? "p" : event.key.toLowerCase();
  if (key === "j" || key === "k") return step(key === "j" ? 1 : -1);
  const item = currentItem();
  const target = $(`[data-page-key="${CSS.escape(key)}"]`) ?? (item && $(`[data-key-press="${CSS.escape(key)}"]`, item));
  if (!target || event.repeat) return;
  event.preventDefault();
  target.matches("input") ? target.focus() : target.click();
});
