// The waterfall as a tree widget: choosing a row loads that span alone. Without this, each row is a plain link.
const tree = document.querySelector(".waterfall");
const panel = document.querySelector("#span");
const finder = document.querySelector("#find-span");
const found = document.querySelector("#found");
const rows = [...tree.querySelectorAll("a")];
const idOf = (row) => row.getAttribute("href").split("=")[1];
const level = (row) => Number(row.ariaLevel);
let chosen = tree.querySelector('[aria-selected="true"]');
let loading;
let finding;
let matches = null; // the ids that the search found, if there is one

async function choose(row, { wait = 0, reveal = false } = {}) {
  if (!row) return;
  chosen.ariaSelected = "false";
  chosen.tabIndex = -1;
  chosen = row;
  row.ariaSelected = "true";
  row.tabIndex = 0;
  row.focus();
  loading?.abort();
  const { signal } = (loading = new AbortController());
  panel.ariaBusy = "true";
  await new Promise((done) => setTimeout(done, wait)); // so that running down the rows loads only the last
  if (signal.aborted) return;
  history.replaceState(null, "", row.href);
  // The page's forms lead back to this span.
  for (const input of document.querySelectorAll("input[name=back]")) input.value = location.pathname + location.search;
  for (const input of document.querySelectorAll("input[name=span]")) input.value = idOf(row);
  try {
    const reply = await fetch(`${location.pathname}/spans/${idOf(row)}`, { signal });
    if (!reply.ok) return location.reload(); // the whole page says what is wrong, or asks for the token
    panel.innerHTML = await reply.text();
    document.dispatchEvent(new Event("spanshown"));
  } catch {
    if (signal.aborted) return;
    panel.textContent = "The server does not answer.";
  }
  panel.ariaBusy = "false";
  const isBelow = panel.getBoundingClientRect().top >= tree.getBoundingClientRect().bottom;
  if (reveal && isBelow) panel.scrollIntoView();
}

// The rows show only the start of a value, so the server searches.
async function find({ wait = 0 } = {}) {
  finding?.abort();
  const { signal } = (finding = new AbortController());
  const q = finder.value.trim();
  let ids = null;
  if (q) {
    await new Promise((done) => setTimeout(done, wait));
    try {
      const reply = await fetch(`${location.pathname}/spans?${new URLSearchParams({ q })}`, { signal });
      if (!reply.ok) return location.reload();
      ids = new Set(await reply.json());
    } catch {
      if (!signal.aborted) Object.assign(found, { hidden: false, textContent: "The server does not answer." });
      return;
    }
  }
  matches = ids;
  showRows();
  found.hidden = !ids;
  if (!ids) return;
  found.textContent = ids.size ? `${ids.size} ${ids.size === 1 ? "span matches" : "spans match"}.` : `No span has “${q}”.`;
  const here = new Set(rows.map(idOf));
  const elsewhere = [...ids].filter((id) => !here.has(id));
  if (!elsewhere.length) return;
  const textContent = `Open the first of ${elsewhere.length} on other pages`;
  found.append(" ", Object.assign(document.createElement("a"), { href: `?span=${elsewhere[0]}`, textContent }));
}

function showRows() {
  let foldedAt = Infinity;
  for (const row of rows) {
    const isInside = level(row) > foldedAt;
    if (!isInside) foldedAt = row.ariaExpanded === "false" ? level(row) : Infinity;
    row.hidden = matches ? !matches.has(idOf(row)) : isInside;
  }
  for (const group of tree.children) group.hidden = !group.querySelector("a:not([hidden])");
}

function fold(row, isOpen) {
  row.ariaExpanded = String(isOpen);
  showRows();
}

tree.addEventListener("click", (event) => {
  const row = event.target.closest("a");
  if (!row || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const isFold = event.target.matches(".fold");
  if (isFold) fold(row, row.ariaExpanded === "false");
  choose(row, { reveal: !isFold });
});

tree.addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const shown = rows.filter((row) => !row.hidden);
  const at = shown.indexOf(chosen);
  const go = (row) => choose(row, { wait: 80 });
  const parent = () => shown.slice(0, at).findLast((row) => level(row) < level(chosen));
  const action = {
    ArrowDown: () => go(shown[at + 1]),
    ArrowUp: () => go(shown[at - 1]),
    Home: () => go(shown[0]),
    End: () => go(shown.at(-1)),
    ArrowRight: () => (chosen.ariaExpanded === "false" ? fold(chosen, true) : go(chosen.ariaExpanded && shown[at + 1])),
    ArrowLeft: () => (chosen.ariaExpanded === "true" ? fold(chosen, false) : go(parent())),
  }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
});

finder.addEventListener("input", () => find({ wait: 150 }));
finder.addEventListener("keydown", async (event) => {
  if (event.key !== "Enter" && event.key !== "ArrowDown") return;
  event.preventDefault();
  await find();
  choose(rows.find((row) => !row.hidden), { reveal: true });
});

tree.scrollTop = rows.indexOf(chosen) * chosen.offsetHeight - tree.clientHeight / 2;

// In a long answer, the first doubtful claim may be below what its box shows.
document.addEventListener("DOMContentLoaded", () => {
  const claim = [...document.querySelectorAll("mark")].find((mark) => mark.offsetParent);
  const box = claim?.closest(".text");
  box?.scrollBy(0, claim.getBoundingClientRect().top - box.getBoundingClientRect().top - box.clientHeight / 2);
});
