// Keeps the page up to date, and says whether it is.

import { heldLists, keepAimInPlace, watchButtons } from "/aim.js";
import { patchChildren } from "/patch.js";

const PERIOD_MS = 1000;
// A program that is stopped in a debugger accepts the connection, and does not answer.
const SILENCE_MS = 3000;
// A forwarded connection may be dead for good, so in the end another is tried.
const PATIENCE_MS = 30000;

const byId = (id) => document.getElementById(id);
let paused = false;
// Or "silent", or "gone".
let program = "answering";
let timer;
let latest = Promise.resolve();
let latestRequest = 0;
// Whether the next update shows what an action has done, for which nothing must keep still.
let followsAction = false;

// Ready once the page is up to date, or cannot be.
export function refresh({ afterAction = false } = {}) {
  clearTimeout(timer);
  followsAction ||= afterAction;
  latest = load(++latestRequest);
  return latest;
}

async function load(request) {
  timer = setTimeout(() => showStatus("silent"), SILENCE_MS);
  const { page, failure } = await fetchPage();
  if (request !== latestRequest) return latest;
  clearTimeout(timer);
  timer = setTimeout(tick, PERIOD_MS);
  if (page) watchButtons(() => keepAimInPlace(() => update(page)));
  // A pause would hide the program's return.
  else paused = false;
  showStatus(failure ?? "answering");
}

function tick() {
  if (paused || document.hidden) timer = setTimeout(tick, PERIOD_MS);
  else refresh();
}

async function fetchPage() {
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    // Another program may have taken the port.
    return page.getElementById("pulse") ? { page } : { failure: "gone" };
  } catch (error) {
    return { failure: error.name === "TimeoutError" ? "silent" : "gone" };
  }
}

function update(page) {
  const isAfresh = followsAction || page.body.dataset.run !== document.body.dataset.run;
  followsAction = false;
  document.body.dataset.run = page.body.dataset.run;
  document.title = page.title;
  if (isAfresh && holdsSelection(byId("content"))) getSelection().removeAllRanges();

  const focused = document.activeElement;
  const row = focused.closest("[data-rows] > tr");
  const [list, position] = [row?.parentNode, row?.sectionRowIndex];
  const still = isAfresh ? { lists: [] } : { lists: heldLists(), row };
  for (const region of document.querySelectorAll("[data-live]")) {
    if (!holdsSelection(region)) patchChildren(region, page.getElementById(region.id), still);
  }
  if (!focused.isConnected) {
    const heir = list?.isConnected ? (list.rows[position] ?? list.lastElementChild) : null;
    (heir?.querySelector("a") ?? byId("content")).focus({ preventScroll: true });
  }
}

function holdsSelection(region) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(region, true);
}

function status() {
  if (program === "gone") return "Gone";
  if (program === "silent") return "Waiting";
  if (paused || holdsSelection(byId("content"))) return "Paused";
  return heldLists().length ? "Held" : "Live";
}

function showStatus(news = program) {
  program = news;
  const text = status();
  if (document.body.dataset.status !== text) byId("pulse").textContent = document.body.dataset.status = text;
  byId("gone").hidden = program !== "gone";
  byId("silent").hidden = program !== "silent";
}

byId("pulse").addEventListener("click", () => {
  if (program === "answering") paused = !paused;
  showStatus();
});
for (const event of ["selectionchange", "pointermove", "focusin"]) {
  document.addEventListener(event, () => showStatus());
}
document.addEventListener("visibilitychange", () => paused || document.hidden || refresh());
timer = setTimeout(tick, PERIOD_MS);
