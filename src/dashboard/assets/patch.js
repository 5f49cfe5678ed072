// Makes a part of the page like its model. It changes only the nodes that differ, so that the scroll
// position, the focus and what is being typed all stay.

const keyOf = (node) => `${node.nodeName} ${node.id || node.dataset?.key || ""}`;

// `still.lists` must neither gain, lose nor reorder a row. `still.row` must not go.
export function patchChildren(parent, model, still) {
  const isHeld = still.lists.includes(parent);
  const spare = Map.groupBy(parent.childNodes, keyOf);
  const wanted = [...model.childNodes].map((child) => {
    const existing = spare.get(keyOf(child))?.shift();
    if (existing) patch(existing, child, still);
    return existing ?? child;
  });
  const before = [...parent.childNodes];
  for (const child of [...spare.values()].flat()) {
    if (isHeld || child === still.row) {
      child.classList.add("left");
      wanted.splice(before.indexOf(child), 0, child);
    } else {
      child.remove();
    }
  }
  if (!isHeld) arrange(parent, wanted);
}

// A node that is moved loses the focus, so the others are moved around the one that has it.
function arrange(parent, wanted) {
  let next = parent.firstChild;
  for (const child of wanted) {
    if (child === next || child.contains(document.activeElement)) next = child.nextSibling;
    else parent.insertBefore(child, next);
  }
}

function patch(node, model, still) {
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
  patchChildren(node, model, still);
}
