// Updates the page to match newly rendered elements, and keeps rows still while they are in use.
//
// An element with `data-key` is matched by that key, so it never shows another item, and it keeps
// the focus. The children of an element with `data-list` are rows.

import { CONTROL_PROPERTIES, createNodes, isControl } from "./dom.js";

const HANDLERS = ["onclick", "oninput", "onchange", "onpointermove", "onpointerleave"];

/** An operator who clicks sooner than this after a row has moved was aiming at another row. */
const REACTION_TIME_MS = 350;

/** A finger does not hover, so a list is frozen for this long after a touch. */
const TOUCH_FREEZE_MS = 1500;

const movedAt = new WeakMap();
const changedRows = new WeakSet();
let pointer = { isTouch: false };

for (const type of ["pointerdown", "pointermove"]) {
  document.addEventListener(type, ({ pointerType, target }) => {
    pointer = { isTouch: pointerType === "touch", target, at: performance.now() };
  });
}

/** With `isRequested`, the operator has asked for other rows, so no list is frozen. */
export function updatePage(root, children, isRequested = false) {
  const offsets = measureRows(root);
  patchChildren(root, createNodes(children), !isRequested);
  if (isRequested) return;
  const occupied = new Set(offsets.values());
  for (const [row, offset] of measureRows(root)) {
    const hasMoved = offsets.has(row) ? offsets.get(row) !== offset : occupied.has(offset);
    if (hasMoved) movedAt.set(row, performance.now());
  }
}

const findRow = (control) => control.closest("[data-list] > *");

export const hasRowJustMoved = (control) => performance.now() - movedAt.get(findRow(control)) < REACTION_TIME_MS;

/** Records that the operator has changed the item in the row of `control`, if it is in one. */
export function markRowChanged(control) {
  if (findRow(control)) changedRows.add(findRow(control));
}

function measureRows(root) {
  const rows = [...root.querySelectorAll("[data-list] > *")];
  return new Map(rows.map((row) => [row, Math.round(row.getBoundingClientRect().top + scrollY)]));
}

function isInUse(list) {
  const isPointedAt = pointer.isTouch
    ? list.contains(pointer.target) && performance.now() - pointer.at < TOUCH_FREEZE_MS
    : list.matches(":hover");
  // A dialog returns the focus to the control that opened it.
  const hasOpenDialog = document.querySelector("dialog[open]") !== null;
  return isPointedAt || hasOpenDialog || list.querySelector(":focus-visible, [aria-busy]") !== null;
}

const getKey = (node) => node.dataset?.key;

function patchChildren(parent, nodes, mayFreeze) {
  const children = [...parent.childNodes];
  const keyed = new Map(children.map((child) => [getKey(child), child]));
  const unkeyed = children.filter((child) => getKey(child) === undefined);
  const patched = nodes.map((node) => {
    const existing = getKey(node) === undefined ? unkeyed.shift() : keyed.get(getKey(node));
    return existing?.nodeName === node.nodeName ? patchNode(existing, node, mayFreeze) : node;
  });
  const retained = new Set(patched);
  const removed = children.filter((child) => !retained.has(child));

  const hasChanged = removed.length > 0 || patched.some((node, index) => node !== children[index]);
  if (mayFreeze && hasChanged && parent.matches("[data-list]") && children.length && isInUse(parent)) {
    parent.toggleAttribute("data-frozen", true);
    return removed.forEach(markStale);
  }
  removed.forEach((child) => child.remove());
  patched.forEach((node, index) => {
    const current = parent.childNodes[index] ?? null;
    if (current !== node) parent.insertBefore(node, current);
  });
}

/** The row is no longer in its list's data. If the operator has changed it, its controls are outdated. */
function markStale(row) {
  row.toggleAttribute("data-stale", true);
  if (!changedRows.has(row)) return;
  for (const button of row.querySelectorAll("button")) button.ariaDisabled = "true";
}

function patchNode(existing, node, mayFreeze) {
  if (node instanceof Text) {
    // Unchanged text keeps its selection.
    if (existing.data !== node.data) existing.data = node.data;
    return existing;
  }
  const properties = isControl(node) ? CONTROL_PROPERTIES.map((name) => [name, node[name]]) : [];
  patchAttributes(existing, node);
  for (const name of HANDLERS) existing[name] = node[name];
  patchChildren(existing, [...node.childNodes], mayFreeze);
  for (const [name, value] of properties) if (existing[name] !== value) existing[name] = value;
  return existing;
}

function patchAttributes(existing, node) {
  const preserved = existing.ariaBusy ? ["aria-busy", "aria-disabled"] : [];
  for (const name of existing.getAttributeNames()) {
    if (!node.hasAttribute(name) && !preserved.includes(name)) existing.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (existing.getAttribute(name) !== value) existing.setAttribute(name, value);
  }
}
