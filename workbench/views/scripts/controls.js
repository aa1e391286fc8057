// Turning the use of a control into an action. templates/widget/controls.html makes the controls.

import { html } from "./dom.js";

export class Controls {
  #root;
  #kernel;
  /** The boxes and sliders whose values the kernel has not answered yet. */
  #edited = new WeakSet();
  #sending = new WeakSet();

  constructor(root, kernel) {
    this.#root = root;
    this.#kernel = kernel;
    root.addEventListener("action", ({ detail }) => kernel.act(detail));
    root.addEventListener("click", ({ target }) => {
      const control = target.closest("button[data-action], tr[data-action]");
      if (control && control.getAttribute("aria-disabled") !== "true") this.#press(control);
    });
    root.addEventListener("input", ({ target }) => {
      this.#edited.add(target);
      if (target.type === "range") this.#sendValue(target);
    });
    root.addEventListener("change", ({ target }) => {
      if (target.type !== "range") this.#sendValue(target);
    });
  }

  /** Gives each control the kernel's value, unless the user is changing it. */
  showValues() {
    for (const control of this.#root.querySelectorAll("input, select")) {
      const value = control.defaultValue ?? control.querySelector("[selected]")?.value;
      if (!this.#edited.has(control) && control.value !== value) control.value = value;
    }
  }

  async #press(control) {
    const { download } = await this.#kernel.act(requestOf(control));
    if (download) saveFile(download);
  }

  /** Sends a value, and then the latest one, so that a drag never queues up behind the kernel. */
  async #sendValue(control) {
    if (control.type === "range" && this.#sending.has(control)) return;
    this.#sending.add(control);
    const text = control.value;
    await this.#kernel.act(requestOf(control, { text }));
    this.#sending.delete(control);
    if (control.value === text) {
      this.#edited.delete(control);
      // A slider keeps its place, or rounding could hold it there against the arrow keys.
      if (control.type === "range") this.#holdWhileFocused(control);
      this.showValues();
    } else if (control.type === "range") {
      this.#sendValue(control);
    }
  }

  #holdWhileFocused(slider) {
    if (!slider.matches(":focus")) return;
    this.#edited.add(slider);
    slider.onblur = () => this.#edited.delete(slider);
  }
}

function requestOf(control, more = {}) {
  const { action, arguments: given } = control.dataset;
  return { action, arguments: { ...JSON.parse(given), ...more } };
}

function saveFile({ name, text }) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  html("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
