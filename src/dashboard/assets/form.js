// The form that enqueues a job.

import { act, confirmed, toast } from "/actions.js";
import { isBusy } from "/aim.js";

const byId = (id) => document.getElementById(id);
const dialog = byId("enqueue");
const form = dialog.querySelector("form");
const typedFields = form.querySelectorAll("input:not([type]), textarea");

async function submit(create = "") {
  // The server would refuse it too, but the browser may then see only a broken connection.
  const { limit, tooLong } = form.dataset;
  const oversized = [...typedFields].find((field) => new Blob([field.value]).size > limit);
  if (oversized) return show({ field: oversized.id, message: tooLong });

  const body = new URLSearchParams([...new FormData(form), ["create", create]]);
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

function show(outcome) {
  for (const error of form.querySelectorAll(".error")) error.textContent = "";
  for (const field of typedFields) field.ariaInvalid = null;
  // What was typed stays, since the next job tends to be much the same.
  if (outcome.ok) dialog.close();
  if (!dialog.open) toast(outcome);
  if (outcome.ok) return;
  byId(`${outcome.field ?? "form"}-error`).textContent = outcome.message;
  if (outcome.field) {
    byId(outcome.field).ariaInvalid = "true";
    byId(outcome.field).focus();
  }
}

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
