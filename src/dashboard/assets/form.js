// The form that enqueues a job.

import { act, confirmed, toast } from "/actions.js";
import { isBusy } from "/aim.js";

const byId = (id) => document.getElementById(id);
const dialog = byId("enqueue");
const form = dialog.querySelector("form");
const typedFields = form.querySelectorAll("input:not([type]), textarea");

// A request that is too large would be cut off, and the browser would see only a broken connection.
// So a field that is over the limit is named, and not sent.
function request(create) {
  const body = new URLSearchParams([...new FormData(form), ["create", create]]);
  const isHex = body.get("format") === "hex";
  // Encoded, a line break takes three bytes and a space one.
  if (isHex) body.set("payload", body.get("payload").replace(/\s+/g, " "));
  const size = (name) => {
    const text = body.get(name);
    return isHex && name === "payload" ? text.replaceAll(" ", "").length / 2 : new Blob([text]).size;
  };
  const oversized = [...typedFields].map((field) => field.name).filter((name) => size(name) > form.dataset.limit);
  for (const name of oversized) body.delete(name);
  body.set("oversized", oversized.join());
  return body;
}

async function submit(create = "") {
  const body = request(create);
  // What was typed from now on would look as if it had been sent.
  lock(true);
  const outcome = await act(form.action, body);
  lock(false);
  show(outcome);
  if (!outcome.create || !dialog.open) return;
  const agreed = await confirmed({
    question: `Make the queue “${outcome.create}”?`,
    consequence: "No queue has this name yet, so nothing consumes it.",
    verb: "Make it and enqueue",
    destroys: false,
  });
  if (agreed) await submit(outcome.create);
}

function lock(isLocked) {
  for (const field of typedFields) field.readOnly = isLocked;
  form.querySelector(".choice").inert = isLocked;
}

function clearErrors() {
  for (const error of form.querySelectorAll(".error")) error.textContent = "";
  for (const field of typedFields) field.ariaInvalid = null;
}

function show(outcome) {
  clearErrors();
  // What was typed stays, since the next job tends to be much the same.
  if (outcome.ok) dialog.close();
  if (!dialog.open) return toast(outcome);
  const errors = outcome.errors ?? [];
  for (const { field, message } of errors) {
    byId(`${field}-error`).textContent = message;
    byId(field).ariaInvalid = "true";
  }
  if (errors.length) byId(errors[0].field).focus();
  else byId("form-error").textContent = outcome.message;
}

dialog.addEventListener("close", clearErrors);

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (!isBusy()) submit();
});

form.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    form.requestSubmit();
  }
});
