// What every page shares: the theme, shortcuts, and charts by keyboard. The pages work without it.
"use strict";

const root = document.documentElement;
if (localStorage.theme) root.dataset.theme = localStorage.theme;

document.addEventListener("click", ({ target }) => {
  if (!target.closest("#theme")) return;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = root.dataset.theme = isDark ? "light" : "dark";
});

document.addEventListener("change", ({ target }) => {
  if (!target.matches(".filters select")) return;
  sessionStorage.filter = target.name; // the next page puts the focus back, or a keyboard would lose its place
  target.form.requestSubmit();
});

document.addEventListener("DOMContentLoaded", () => {
  document.querySelector(".filters")?.elements[sessionStorage.filter]?.focus();
  delete sessionStorage.filter;
});

function focusDialog({ target }) {
  if (target.matches(":popover-open")) target.querySelector("input[required]").select();
}
document.addEventListener("toggle", focusDialog, { capture: true });

// Keeps empty filters out of the address.
document.addEventListener("formdata", ({ target, formData }) => {
  if (!target.matches(".filters")) return;
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (key === "Enter" && (event.ctrlKey || event.metaKey) && target.matches("textarea")) {
    target.form.requestSubmit();
  } else if (event.ctrlKey || event.metaKey || event.altKey || target.matches("input, select, textarea")) {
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
