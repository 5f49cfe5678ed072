// Keeps a click or a key from landing on something other than what it was aimed at. A list keeps
// still under the pointer or the keyboard's focus, and a button that has moved or changed all the
// same takes no click for a moment.

// About as long as it takes to see a change, and hold back a click.
const REACTION_MS = 500;
// A pointer that has rested for this long, and not on a link or a button, is aiming at nothing.
const REST_MS = 3000;
const SLACK_PX = 8;

const changedAt = new WeakMap();
// The last goal that Skip ahead had for long enough to be read, and when it was replaced.
let formerSkip = {};
let pointer = null;
let busy = false;

const actionButtons = () => [...document.querySelectorAll("[data-post]")];

const isRecent = (time) => performance.now() - time < REACTION_MS;

// What the pointer and the keyboard aim at, in that order.
function targets() {
  const pointed = pointer && document.elementFromPoint(pointer.x, pointer.y);
  const isAiming = pointed && (pointed.closest("a, button") || performance.now() - pointer.at < REST_MS);
  const all = [isAiming && pointed, document.querySelector(":focus-visible")];
  return all.filter((target) => target && target.matches("#content *"));
}

export const heldLists = () => targets().flatMap((target) => target.closest("[data-rows]") ?? []);

// Runs `change`, and scrolls by as much as that has moved what is aimed at. Where the page cannot
// scroll so far, it gets a margin for as long as the aim lasts.
export function keepAimInPlace(change) {
  const [anchor] = targets().map((target) => target.closest("tr, li") ?? target);
  const top = () => anchor?.getBoundingClientRect().top;
  const before = top();
  change();
  const [content, body] = [document.getElementById("content").style, document.body.style];
  if (!anchor?.isConnected) {
    content.marginTop = body.minHeight = "";
  } else if (Math.abs(top() - before) >= 1) {
    const scroll = top() - before + scrollY - (parseFloat(content.marginTop) || 0);
    content.marginTop = `${Math.max(0, -scroll)}px`;
    body.minHeight = `${Math.max(0, scroll) + innerHeight}px`;
    scrollTo(scrollX, scroll);
  }
}

// Runs `change`, and notes which buttons it has added, moved or given another meaning.
export function watchButtons(change) {
  const look = (button) => ({
    box: button.getBoundingClientRect(),
    aim: [document.body.dataset.run, button.firstChild.data].join(),
  });
  const before = new Map(actionButtons().map((button) => [button, look(button)]));
  const skip = document.getElementById("skip");
  const goal = skip.dataset.post;
  change();
  if (skip.dataset.post !== goal && !isRecent(formerSkip.at)) formerSkip = { goal, at: performance.now() };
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

export const hasJustChanged = (button) => isRecent(changedAt.get(button));

// Skip ahead gets a new goal whenever a delay ends, which is too often to ignore clicks for.
export function addressSeen(button) {
  return (button.id === "skip" && isRecent(formerSkip.at) && formerSkip.goal) || button.dataset.post;
}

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
document.addEventListener("keydown", ({ key }) => key === "Tab" && (pointer = null));
