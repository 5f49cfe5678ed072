// Keeps a click from landing on something other than what it was aimed at. A list keeps still under
// the pointer, and a button that has moved or changed all the same takes no click for a moment.

// About as long as it takes to see a change, and hold back a click.
const REACTION_MS = 500;
// A pointer that has rested for this long, and not on a link or a button, is aiming at nothing.
const REST_MS = 3000;
const SLACK_PX = 8;

const changedAt = new WeakMap();
let pointer = null;
let busy = false;

const actionButtons = () => [...document.querySelectorAll("[data-post]")];

export function rowsUnderPointer() {
  const target = pointer && document.elementFromPoint(pointer.x, pointer.y);
  const isAiming = target && (target.closest("a, button") || performance.now() - pointer.at < REST_MS);
  return isAiming ? target.closest("[data-rows]") : null;
}

// Runs `change`, and notes which buttons it has added, moved or given another meaning.
export function watchButtons(change) {
  const look = (button) => ({
    box: button.getBoundingClientRect(),
    aim: [document.body.dataset.run, button.firstChild.data, button.dataset.aim].join(),
  });
  const before = new Map(actionButtons().map((button) => [button, look(button)]));
  change();
  for (const button of actionButtons()) {
    const [was, is] = [before.get(button), look(button)];
    const distance = was && Math.hypot(is.box.x - was.box.x, is.box.y - was.box.y);
    // The keyboard's aim follows a button that moves.
    const hasMoved = distance > SLACK_PX && !button.matches(":focus-visible");
    if (!was || hasMoved || was.aim !== is.aim) changedAt.set(button, performance.now());
  }
  markButtons();
  setTimeout(markButtons, REACTION_MS + 20);
}

export const hasJustChanged = (button) => performance.now() - changedAt.get(button) < REACTION_MS;

export const isBusy = () => busy;

export function setBusy(isBusy) {
  busy = isBusy;
  document.body.classList.toggle("busy", busy);
  markButtons();
}

// Unlike `disabled`, this leaves a button its focus.
function markButtons() {
  for (const button of [...actionButtons(), document.getElementById("submit")]) {
    button.ariaDisabled = busy || hasJustChanged(button) ? "true" : null;
  }
}

document.addEventListener("pointermove", ({ pointerType, clientX: x, clientY: y }) => {
  pointer = pointerType === "touch" ? null : { x, y, at: performance.now() };
});
document.documentElement.addEventListener("pointerleave", () => (pointer = null));
