// The buttons, the form and the keyboard.

import { refresh } from "/live.js";

const TOAST_MS = 6000;

const byId = (id) => document.getElementById(id);
const form = document.querySelector("#enqueue form");
let toastTimer;
let posting = false;

// Gives { ok, message, field?, link? }.
async function post(address, body) {
  posting = true;
  try {
    const response = await fetch(address, { method: "POST", body });
    return { ok: response.ok, ...(await response.json()) };
  } catch {
    return { ok: false, message: "The program did not answer." };
  } finally {
    // The page is about to change under any selection, which would otherwise hold it still.
    if (!getSelection().isCollapsed) getSelection().removeAllRanges();
    posting = false;
    refresh();
  }
}

function toast({ ok, message, link }) {
  const note = Object.assign(document.createElement("p"), { className: ok ? "" : "failed" });
  note.append(message);
  if (link) note.append(Object.assign(document.createElement("a"), { href: link, text: "See it" }));
  byId("toast").replaceChildren(note);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => note.remove(), TOAST_MS);
}

function confirmed(question, verb) {
  const dialog = byId("confirm");
  byId("question").textContent = question;
  byId("go-ahead").textContent = verb;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

document.addEventListener("click", async (event) => {
  const button = event.target.closest("button");
  if (!button) return;
  // Read now, since a refresh may change the button while the question is open.
  const { post: address, confirm: question, open, close } = button.dataset;
  if (open) byId(open).showModal();
  if (close !== undefined) button.closest("dialog").close();
  // The second half of a double click would land on the row that has moved up.
  const isStray = event.detail > 1 && button.closest("tr");
  if (!address || isStray) return;
  if (!question || (await confirmed(question, button.textContent))) toast(await post(address));
});

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (posting) return;
  const body = new URLSearchParams(new FormData(form));
  // The server would refuse it too, but the browser may then see only a broken connection.
  const { limit } = form.dataset;
  const outcome =
    body.toString().length > limit
      ? { field: "payload", message: `The encoded form is over the limit of ${limit} bytes.` }
      : await post(form.action, body);

  for (const error of form.querySelectorAll(".error")) error.textContent = "";
  for (const field of form.querySelectorAll("[aria-invalid]")) field.ariaInvalid = null;
  if (outcome.ok) {
    // What was typed stays, since the next job tends to be much the same.
    form.closest("dialog").close();
    return toast(outcome);
  }
  byId(`${outcome.field ?? "form"}-error`).textContent = outcome.message;
  if (outcome.field) {
    byId(outcome.field).ariaInvalid = "true";
    byId(outcome.field).focus();
  }
});

form.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    form.requestSubmit();
  }
});

const shortcuts = new Map([
  ["/", () => (byId("search").focus(), byId("search").select())],
  ["n", () => byId("enqueue").showModal()],
]);

document.addEventListener("keydown", (event) => {
  const isModified = event.ctrlKey || event.metaKey || event.altKey;
  if (isModified || event.target.closest("input, dialog") || !shortcuts.has(event.key)) return;
  event.preventDefault();
  shortcuts.get(event.key)();
});
