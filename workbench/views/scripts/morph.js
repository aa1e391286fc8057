// Changing the page to new HTML in place, so that focus, scrolling and open sections stay.

import { sortLike } from "./sorting.js";

export function morph(parent, markup) {
  const template = document.createElement("template");
  template.innerHTML = markup;
  morphChildren(parent, template.content);
}

function morphChildren(parent, model) {
  let next = parent.firstChild;
  for (const wanted of [...model.childNodes]) {
    const match = findMatch(next, wanted);
    if (!match) {
      parent.insertBefore(wanted, next);
      continue;
    }
    removeBetween(next, match);
    morphNode(match, wanted);
    next = match.nextSibling;
  }
  removeBetween(next, null);
}

/** Finds the node, from `first` on, that is to become `wanted`. Text matches only at once. */
function findMatch(first, wanted) {
  for (let node = first; node; node = node.nextSibling) {
    if (keyOf(node) === keyOf(wanted)) return node;
    if (wanted.nodeType !== Node.ELEMENT_NODE) break;
  }
  return null;
}

function keyOf(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
  const data = (name) => node.getAttribute(`data-${name}`);
  return `${node.nodeName} ${data("key") ?? data("id") ?? data("action") ?? node.classList[0]}`;
}

function removeBetween(first, end) {
  for (let node = first; node !== end; ) {
    const removed = node;
    node = node.nextSibling;
    removed.remove();
  }
}

function morphNode(node, wanted) {
  if (node.isEqualNode(wanted)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.data = wanted.data;
    return;
  }
  if (node.matches("table")) sortLike(node, wanted);
  if (node.matches("details")) wanted.open = node.open;
  for (const name of node.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  if (!node.matches("[data-component]")) morphChildren(node, wanted);
}
