// A note is saved with its verdict. Until then, and after an undo, this tab keeps it as a draft.

import { $$ } from "./dom.js";

const keyOf = (note) => `note ${note.form.getAttribute("action")}`;

export function restoreNotes(within) {
  for (const note of $$("[name=note]", within)) note.value = sessionStorage[keyOf(note)] ?? "";
}

addEventListener("input", ({ target }) => {
  if (target.name === "note") sessionStorage[keyOf(target)] = target.value;
});
