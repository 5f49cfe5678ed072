// Sends one action at a time, asks before it, and tells what came of it.

import { setBusy } from "/aim.js";
import { refresh } from "/live.js";

const TOAST_MS = 6000;
// Most answers come sooner, and should not make the page flicker.
const WAITING_AFTER_MS = 400;

const byId = (id) => document.getElementById(id);
const toastTimers = {};

// Gives { ok, message, errors?, link?, create? } once the page shows the result, and is busy until
// then. There is no time-out, since a stopped program still carries the action out when it goes on.
export async function act(address, body) {
  setBusy(true);
  const waiting = setTimeout(sayWaiting, WAITING_AFTER_MS, "Waiting for the program…");
  try {
    const outcome = await post(address, body);
    await refresh({ afterAction: true });
    return outcome;
  } finally {
    clearTimeout(waiting);
    sayWaiting("");
    setBusy(false);
  }
}

async function post(address, body) {
  try {
    const response = await fetch(address, { method: "POST", body });
    return { ok: response.ok, ...(await response.json()) };
  } catch {
    return { ok: false, message: "The program did not answer." };
  }
}

function sayWaiting(text) {
  for (const place of document.querySelectorAll(".waiting")) place.textContent = text;
}

export function toast({ ok, message, link }) {
  const note = showNote("note", message);
  note.classList.toggle("failed", !ok);
  if (link) note.append(Object.assign(document.createElement("a"), { href: link, text: "See it" }));
}

// This has a note of its own, since the result of an earlier click may be about to arrive.
export function sayIgnored(reason) {
  const clicks = Number(byId("toast").querySelector(".ignored")?.dataset.clicks ?? 0) + 1;
  const count = clicks === 1 ? "A click was" : `${clicks} clicks were`;
  showNote("ignored", `${count} ignored. ${reason}`).dataset.clicks = clicks;
}

// It takes the place of the last of its kind.
function showNote(kind, text) {
  const note = Object.assign(document.createElement("p"), { className: kind, textContent: text });
  byId("toast").querySelector(`.${kind}`)?.remove();
  byId("toast").append(note);
  clearTimeout(toastTimers[kind]);
  toastTimers[kind] = setTimeout(() => note.remove(), TOAST_MS);
  return note;
}

export function confirmed({ question, consequence, verb, destroys }) {
  const dialog = byId("confirm");
  byId("question").textContent = question;
  byId("consequence").textContent = consequence;
  byId("go-ahead").textContent = verb;
  byId("go-ahead").classList.toggle("danger", destroys);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}
