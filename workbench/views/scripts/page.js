// What works with no kernel, in the report as in the widget.

import { html } from "./dom.js";
import { sortBy } from "./sorting.js";

const COPIED_SHOWN_MS = 1500;

/** Makes the tables, the copy buttons and the flame graphs under `root` answer. */
export function bringToLife(root) {
  root.classList.add("alive");
  root.addEventListener("click", ({ target }) => {
    const button = target.closest("button");
    if (button?.matches("[data-sort]")) sortBy(button.parentElement);
    if (button?.matches("[data-copy]")) copyCode(button);
    if (button?.matches("[data-frame]")) widenFrame(button);
  });
}

const components = new WeakMap();

/** Makes or updates each element that names one of the `classes`. Each draws its own insides. */
export function updateComponents(root, classes) {
  for (const host of root.querySelectorAll("[data-component]")) {
    const { component, values } = host.dataset;
    const known = components.get(host) ?? { instance: new classes[component](host) };
    if (known.values !== values) known.instance.update(JSON.parse(values));
    components.set(host, { ...known, values });
  }
}

async function copyCode(button) {
  const text = button.previousElementSibling.textContent;
  let isCopied = true;
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // A server that is reached over plain http has no navigator.clipboard.
    const area = html("textarea", {}, text);
    button.after(area);
    area.select();
    isCopied = document.execCommand("copy");
    area.remove();
    button.focus();
  }
  button.textContent = isCopied ? "Copied" : "Not allowed";
  setTimeout(() => button.replaceChildren("Copy"), COPIED_SHOWN_MS);
}

/** Makes one box of a flame graph fill its width, or undoes that. */
function widenFrame(frame) {
  const graph = frame.parentElement.style;
  const [left, share] = ["--left", "--share"].map((name) => frame.style.getPropertyValue(name));
  const isWide =
    graph.getPropertyValue("--from") === left && graph.getPropertyValue("--span") === share;
  graph.setProperty("--from", isWide ? "0" : left);
  graph.setProperty("--span", isWide ? "1" : share);
}
