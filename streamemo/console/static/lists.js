// Bring a list up to date without moving what somebody is pointing at, or losing what they typed.

import { showTimes } from "./clocks.js";
import { $, $$, toast } from "./dom.js";
import { restoreNotes } from "./notes.js";

const IN_USE_MS = 5000;
const sources = new WeakMap(); // the HTML that each item was made from
const lastUsed = new WeakMap();
let pointer; // its place is followed here, because :hover lags behind a change

for (const type of ["pointermove", "pointerdown"]) addEventListener(type, ({ x, y }) => (pointer = [x, y]));
document.documentElement.addEventListener("mouseleave", () => (pointer = null));

export function watch(list) {
  for (const item of list.children) sources.set(item, item.outerHTML);
  for (const type of ["pointermove", "pointerdown", "keydown", "focusin"]) {
    list.addEventListener(type, () => lastUsed.set(list, performance.now()));
  }
}

// Returns the element that now stands for the item.
export function renew(old, fresh) {
  const source = sources.get(fresh) ?? fresh.outerHTML;
  if (old && sources.get(old) === source) return old;
  sources.set(fresh, source);
  showTimes(fresh);
  restoreNotes(fresh);
  if (!old) return fresh;
  const [chip, freshChip] = [old, fresh].map((item) => $(".case .chip", item)?.textContent ?? "");
  if (chip === "Taken by you" && /^Taken by (?!you$)/.test(freshChip)) toast(`Your alert has been ${freshChip.replace("Taken", "taken over")}.`);
  const focused = old.contains(document.activeElement) ? document.activeElement : null;
  if (old.tagName === "A") {
    // A link is kept, so that a click or the focus on it outlasts the change.
    old.className = fresh.className;
    old.replaceChildren(...fresh.childNodes);
    sources.set(old, source);
    return old;
  }
  const [note, freshNote] = [old, fresh].map((item) => $("[name=note]", item));
  if (note && !freshNote && focused === note) {
    // Were the box to go, the rest of their typing would be taken for shortcuts.
    toast($$(".deed", fresh).at(-1)?.textContent ?? "Somebody has closed this meanwhile.");
    old.dataset.stale = "";
    return old;
  }
  if (note && freshNote) freshNote.replaceWith(note);
  old.replaceWith(fresh);
  if (focused) (fresh.contains(focused) ? focused : (twin(focused, fresh) ?? fresh)).focus({ preventScroll: true });
  return fresh;
}

function twin(element, within) {
  return $$(element.tagName, within).find((other) => other.textContent === element.textContent);
}

// `wanted` are elements in order. Returns whether the order is being held.
export function arrange(list, wanted) {
  const present = [...list.children];
  const focused = document.activeElement;
  const holderOf = (element) => list.contains(element) && present.find((item) => item.contains(element));
  const typedIn = focused.matches("[name=note]") && holderOf(focused);
  const pointed = () => (pointer && holderOf(document.elementFromPoint(...pointer))) || (focused.matches(":focus-visible") && holderOf(focused));
  const anchor = typedIn || ("steady" in list.dataset && pointed());
  const isInUse = Boolean(typedIn) || performance.now() - (lastUsed.get(list) ?? -Infinity) < IN_USE_MS;
  const staying = new Set(wanted);
  let order = wanted;
  let isHeld = false;
  if (anchor && anchor.dataset.key !== "empty") {
    // Under a pointer that has come to rest, one item stays and the others move around it.
    const others = wanted.filter((item) => item !== anchor);
    const place = present.indexOf(anchor);
    isHeld = isInUse || place > others.length;
    order = isHeld ? [...new Set([...present, ...wanted])] : others.toSpliced(place, 0, anchor);
  }
  const kept = new Set(order);
  for (const item of present) if (!kept.has(item)) item.remove();
  const unmoved = longestInOrder(order, present);
  let next = null;
  for (const item of order.toReversed()) {
    item.classList.toggle("gone", !staying.has(item));
    if (!unmoved.has(item)) list.insertBefore(item, next);
    next = item;
  }
  if (focused !== document.activeElement && list.contains(focused)) focused.focus({ preventScroll: true });
  return isHeld;
}

// The most items that are in the right order already. Moving hundreds of rows would be slow.
function longestInOrder(order, present) {
  const places = new Map(present.map((item, place) => [item, place]));
  const ends = []; // of the best run of each length so far
  for (const item of order.filter((item) => places.has(item))) {
    const place = places.get(item);
    const length = ends.findLastIndex((end) => end.place < place) + 1;
    ends[length] = { item, place, before: ends[length - 1] };
  }
  const run = new Set();
  for (let link = ends.at(-1); link; link = link.before) run.add(link.item);
  return run;
}

// `elsewhere` has items that may have moved to another list. One that is held here is renewed too.
export function reconcile(list, freshItems, elsewhere = []) {
  const present = new Map([...list.children].map((item) => [item.dataset.key, item]));
  const keys = new Set(freshItems.map((item) => item.dataset.key));
  const moved = elsewhere.filter((item) => present.has(item.dataset.key) && !keys.has(item.dataset.key));
  for (const item of moved) renew(present.get(item.dataset.key), item.cloneNode(true));
  arrange(list, freshItems.map((item) => renew(present.get(item.dataset.key), item)));
}
