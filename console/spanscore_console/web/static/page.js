// What every page shares: the theme, shortcuts, and charts by keyboard. The pages work without it.
"use strict";

const root = document.documentElement;
if (localStorage.theme) root.dataset.theme = localStorage.theme;

document.addEventListener("click", ({ target }) => {
  if (!target.closest("#theme")) return;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = root.dataset.theme = isDark ? "light" : "dark";
});

// A new time replaces the whole of the old one, and a version belongs to its service.
const OUTDATES = { since: "until", service: "version" };

document.addEventListener("change", ({ target }) => {
  if (target.matches(".switch input")) {
    localStorage.plain = target.checked ? "true" : "";
    showAsChosen();
  } else if (target.matches(".filters select")) {
    const outdated = target.form.elements[OUTDATES[target.name]];
    if (outdated) outdated.disabled = true;
    sessionStorage.filter = target.name; // the next page puts the focus back, or a keyboard would lose its place
    target.form.requestSubmit();
  }
});

function showAsChosen() {
  for (const box of document.querySelectorAll(".switch input")) box.checked = Boolean(localStorage.plain);
}
document.addEventListener("spanshown", showAsChosen);

// After Back, a browser may show the controls as they were left, which is as they led away from this address.
addEventListener("pageshow", ({ persisted }) => {
  for (const form of persisted ? document.querySelectorAll(".filters") : []) {
    form.reset();
    for (const control of form.elements) control.disabled = false;
  }
});

// The second press of a double one would give the next case a verdict unseen.
const SETTLE_MS = 600;
let isSettled = false;

document.addEventListener("DOMContentLoaded", () => {
  document.querySelector(".filters")?.elements[sessionStorage.filter]?.focus();
  delete sessionStorage.filter;
  showAsChosen();
  document.querySelectorAll("[data-later]").forEach(loadLater);
  const verdicts = document.querySelectorAll("[data-settles] .verdicts button");
  for (const button of verdicts) button.disabled = true;
  setTimeout(() => {
    isSettled = true;
    for (const button of verdicts) button.disabled = false;
  }, SETTLE_MS);
});

// In a large store, figures that need all of it come after the page.
async function loadLater(link) {
  const words = link.textContent;
  link.textContent = `${words.replace("Work", "Working")}…`;
  const reply = await fetch(link.dataset.later).catch(() => null);
  const whole = reply?.ok && !reply.redirected && new DOMParser().parseFromString(await reply.text(), "text/html");
  const shown = link.closest("[id]");
  link.textContent = words;
  if (whole && !shown.querySelector(":popover-open")) shown.replaceWith(whole.getElementById(shown.id) ?? "");
}

document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (form.matches("[data-settles]") && !isSettled) {
    event.preventDefault();
  } else if (form.matches("[data-in-place]")) {
    event.preventDefault();
    sendInPlace(form, submitter);
  }
});

// A refusal comes back as the same form with its message, and takes the place of the one that was sent.
async function sendInPlace(form, submitter) {
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  const body = new URLSearchParams(new FormData(form, submitter));
  let page;
  try {
    const reply = await fetch(form.action, { method: "POST", body, headers: { Accept: "text/html" } });
    if (reply.redirected) return location.assign(reply.url);
    page = new DOMParser().parseFromString(await reply.text(), "text/html");
  } catch {
    // said below
  } finally {
    form.ariaBusy = null;
  }
  const refused = page?.getElementById(form.id);
  if (refused) {
    form.replaceWith(refused);
    return refused.querySelector("input[required], .primary").focus();
  }
  const textContent = page ? (page.querySelector("[role=alert] p") ?? page.body).textContent : "The server does not answer.";
  form.querySelector("[role=alert]")?.remove();
  form.lastElementChild.before(Object.assign(document.createElement("p"), { className: "notice failed", role: "alert", textContent }));
}

function focusDialog({ target }) {
  if (target.matches(":popover-open")) target.querySelector("input[required]").select();
}
document.addEventListener("toggle", focusDialog, { capture: true });

// Keeps empty filters out of the address.
document.addEventListener("formdata", ({ target, formData }) => {
  if (!target.matches(".filters")) return;
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});

function isTyping(target, key) {
  if (target.matches(".filters select")) return !["j", "k", "/"].includes(key);
  return target.matches("input:not([type=checkbox], [type=radio]), select, textarea");
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (key === "Enter" && (event.ctrlKey || event.metaKey) && target.matches("textarea")) {
    target.form.requestSubmit();
  } else if (event.ctrlKey || event.metaKey || event.altKey || isTyping(target, key)) {
    return;
  } else if (target.closest(".chart") && (key === "ArrowLeft" || key === "ArrowRight")) {
    (key === "ArrowLeft" ? target.previousElementSibling : target.nextElementSibling)?.focus();
  } else if ((key === "j" || key === "k") && document.querySelector("a.whole-row")) {
    const rows = [...document.querySelectorAll("a.whole-row")];
    rows[Math.max(rows.indexOf(target) + (key === "j" ? 1 : -1), 0)]?.focus();
  } else {
    const control = document.querySelector(`[aria-keyshortcuts="${CSS.escape(key)}"]`);
    if (!control || event.repeat) return; // a key held down must not label a whole queue
    if (control.matches("input")) control.select();
    else control.click();
  }
  event.preventDefault();
});

for (const type of ["pointerover", "focusin", "pointerout", "focusout"]) {
  document.addEventListener(type, ({ target }) => {
    const column = target.closest?.(".chart a");
    if (column) column.closest(".chart").querySelector("output").value = type.endsWith("out") ? "" : column.ariaLabel;
  });
}
