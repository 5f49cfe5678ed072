// Keeps the page up to date. It changes only the nodes that differ, so that the scroll position,
// the focus and what is being typed all stay.

const PERIOD_MS = 1000;
// A program that is stopped in a debugger accepts the connection, and never answers.
const PATIENCE_MS = 10000;

const pulse = document.getElementById("pulse");
let paused = false;
let gone = false;
let timer;
let latestRequest = 0;

export async function refresh() {
  clearTimeout(timer);
  const request = ++latestRequest;
  const page = await fetchPage();
  if (request !== latestRequest) return;
  gone = !page;
  if (page) update(page);
  showStatus();
  timer = setTimeout(tick, PERIOD_MS);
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
    return page.getElementById("pulse") && page;
  } catch {
    return null;
  }
}

function update(page) {
  document.title = page.title;
  for (const region of document.querySelectorAll("[data-live]")) {
    if (!holdsSelection(region)) patchChildren(region, page.getElementById(region.id));
  }
}

function holdsSelection(region) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(region, true);
}

const keyOf = (node) => `${node.nodeName} ${node.id || node.dataset?.key || ""}`;

function patchChildren(parent, model) {
  const spare = new Map();
  for (const child of parent.childNodes) {
    if (!spare.has(keyOf(child))) spare.set(keyOf(child), []);
    spare.get(keyOf(child)).push(child);
  }
  const wanted = [...model.childNodes].map((child) => {
    const existing = spare.get(keyOf(child))?.shift();
    if (existing) patch(existing, child);
    return existing ?? child;
  });
  // Those that go are removed first, so that those that stay are not moved and keep the focus.
  for (const child of [...spare.values()].flat()) child.remove();
  let next = parent.firstChild;
  for (const child of wanted) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}

function patch(node, model) {
  if (node.isEqualNode(model)) return;
  if (node.nodeType === Node.TEXT_NODE) {
    node.data = model.data;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  patchChildren(node, model);
}

function showStatus() {
  const selecting = holdsSelection(document.getElementById("content"));
  const status = gone ? "Gone" : paused || selecting ? "Paused" : "Live";
  pulse.textContent = document.body.dataset.status = status;
  document.getElementById("gone").hidden = !gone;
}

pulse.addEventListener("click", () => {
  paused = !paused;
  showStatus();
});
document.addEventListener("selectionchange", showStatus);
document.addEventListener("visibilitychange", () => {
  clearTimeout(timer);
  tick();
});
timer = setTimeout(tick, PERIOD_MS);
