// The buttons and the keyboard.

import { act, confirmed, toast } from "/actions.js";
import { hasJustChanged, isBusy } from "/aim.js";
import "/form.js";

const byId = (id) => document.getElementById(id);

// One gesture is one press. The second half of a double click, or a key that is held down, would
// land on whatever the first has brought there.
function ignoreRepeats(type, isRepeat) {
  const ignore = (event) => {
    if (!isRepeat(event)) return;
    event.preventDefault();
    event.stopPropagation();
  };
  document.addEventListener(type, ignore, { capture: true });
}
ignoreRepeats("click", (event) => event.detail > 1 && event.target.closest("button"));
ignoreRepeats("keydown", (event) => {
  const typesNewLine = event.target.matches("textarea") && !event.ctrlKey && !event.metaKey;
  return event.repeat && event.key === "Enter" && !typesNewLine;
});

document.addEventListener("click", async (event) => {
  const button = event.target.closest("button");
  if (!button) return;
  // Read now, since a refresh may change the button while the question is open.
  const { post: address, confirm: question, open, close } = button.dataset;
  if (open) byId(open).showModal();
  if (close !== undefined) button.closest("dialog").close();
  if (!address || isBusy()) return;
  if (hasJustChanged(button)) {
    return toast({ ok: false, message: "That button changed just as you clicked, so nothing was done." });
  }
  const asked = { question, consequence: "This cannot be undone.", verb: button.textContent, destroys: true };
  if (!question || (await confirmed(asked))) toast(await act(address));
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
