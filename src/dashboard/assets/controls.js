// The buttons and the keyboard.

import { act, confirmed, sayIgnored, toast } from "/actions.js";
import { addressSeen, hasJustChanged, isBusy } from "/aim.js";
import "/form.js";

const byId = (id) => document.getElementById(id);

// One gesture is one press. The second half of a double click, or a key that is held down, would
// land on whatever the first has brought there.
function ignoreRepeats(type, isRepeat) {
  const ignore = (event) => {
    if (!isRepeat(event)) return;
    event.preventDefault();
    event.stopPropagation();
    if (type === "click" && event.target.closest("[data-post]")) sayIgnored("A double click counts as one.");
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
  const { confirm: question, open, close } = button.dataset;
  const address = addressSeen(button);
  if (open) byId(open).showModal();
  if (close !== undefined) button.closest("dialog").close();
  if (!address) return;
  if (isBusy()) return sayIgnored("The action before it was not done yet.");
  if (hasJustChanged(button)) return sayIgnored("That button changed just as you clicked.");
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
