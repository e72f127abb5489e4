// The waterfall as a tree widget: choosing a row loads that span alone. Without this, each row is a plain link.
const tree = document.querySelector(".waterfall");
const panel = document.querySelector("#span");
const finder = document.querySelector("#find-span");
const rows = [...tree.querySelectorAll("a")];
const level = (row) => Number(row.ariaLevel);
let chosen = tree.querySelector('[aria-selected="true"]');
let loading;

async function choose(row, { wait = 0 } = {}) {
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
  try {
    const reply = await fetch(`${location.pathname}/spans/${new URL(row.href).searchParams.get("span")}`, { signal });
    if (!reply.ok) return location.reload(); // the whole page says what is wrong, or asks for the token
    panel.innerHTML = await reply.text();
  } catch {
    if (signal.aborted) return;
    panel.textContent = "The server does not answer.";
  }
  panel.ariaBusy = "false";
}

function showRows() {
  const wanted = finder.value.trim().toLowerCase();
  let foldedAt = Infinity;
  for (const row of rows) {
    const isInside = level(row) > foldedAt;
    if (!isInside) foldedAt = row.ariaExpanded === "false" ? level(row) : Infinity;
    row.hidden = wanted ? !row.firstElementChild.textContent.toLowerCase().includes(wanted) : isInside;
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
  if (event.target.matches(".fold")) fold(row, row.ariaExpanded === "false");
  choose(row);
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

finder.addEventListener("input", showRows);
finder.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" && event.key !== "ArrowDown") return;
  event.preventDefault();
  choose(rows.find((row) => !row.hidden));
});

tree.scrollTop = rows.indexOf(chosen) * chosen.offsetHeight - tree.clientHeight / 2;

// In a long answer, the first doubtful claim may be below what its box shows.
const claim = document.querySelector("mark");
if (claim) claim.parentElement.scrollTop = claim.offsetTop - claim.parentElement.clientHeight / 2;
