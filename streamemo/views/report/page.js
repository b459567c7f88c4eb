"use strict";
const FIRST_ROWS = 25, MORE_ROWS = 200;
const [list, search, found, more, player] = ["list", "search", "found", "more", "player"]
  .map((id) => document.getElementById(id));
const texts = new Map([...list.tBodies[0].rows].map((row) => [row, searchable(row)]));
let nShown = FIRST_ROWS;

function searchable(row) {
  const cells = [1, 2, 5, 6].map((place) => row.cells[place].cloneNode(true));
  for (const cell of cells) cell.querySelectorAll("br").forEach((br) => br.replaceWith(" "));
  return cells.map((cell) => cell.textContent).join(" ").toLowerCase();
}

function showRows() {
  const words = search.value.toLowerCase().split(/[\s=]+/);
  let nFound = 0;
  for (const row of list.tBodies[0].rows) {
    const matches = words.every((word) => texts.get(row).includes(word));
    row.hidden = !matches || ++nFound > nShown;
  }
  more.hidden = nFound <= nShown;
  found.textContent = `Showing ${Math.min(nFound, nShown)} of ${nFound.toLocaleString("en")}`;
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const cells = [...body.rows].map((row) => row.cells[heading.cellIndex]);
  const isNumber = "sort" in cells[0].dataset;
  const descends = heading.ariaSort ? heading.ariaSort === "ascending" : isNumber;
  const collator = new Intl.Collator(undefined, { numeric: true });
  cells.sort((a, b) => (descends ? -1 : 1) * (isNumber
    ? a.dataset.sort - b.dataset.sort
    : collator.compare(a.textContent, b.textContent)));
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = descends ? "descending" : "ascending";
  body.append(...cells.map((cell) => cell.parentNode));
  showRows();
}

function play(button) {
  const row = button.closest("tr"), [audio, caption] = player.children;
  list.querySelector(".playing")?.classList.remove("playing");
  row.classList.add("playing");
  player.hidden = false;
  caption.textContent = row.cells[1].firstChild.textContent;
  audio.onerror = () => {
    caption.textContent = `The browser cannot play this format, or the file has moved. Open ${
      row.dataset.audio} in another player, at ${button.dataset.from} s.`;
  };
  audio.src = `${row.dataset.audio}#t=${button.dataset.from}`;
  audio.play().catch(() => {}); // `onerror` tells of it
}

for (const heading of document.querySelectorAll(".sortable th:not(.plain)")) {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  heading.append(button);
  heading.onclick = () => sortBy(heading);
}
list.onclick = ({ target }) => { if (target.dataset.from) play(target); };
search.oninput = () => { nShown = FIRST_ROWS; showRows(); };
more.onclick = () => { nShown += MORE_ROWS; showRows(); };
search.hidden = false;
showRows();
