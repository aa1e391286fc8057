// The widget's front end. The kernel draws each part as HTML, and this shows it and switches tabs.

import { Controls } from "./controls.js";
import { html } from "./dom.js";
import { Kernel } from "./kernel.js";
import { morph } from "./morph.js";
import { bringToLife, updateComponents } from "./page.js";
import { Plot } from "./plot.js";
import { Wipe } from "./wipe.js";

const SILENCE =
  "Waiting for the kernel. It may be running a cell. If it was restarted, run this cell again.";

class Workbench {
  #model;
  #tab;
  #kernel;
  #controls;
  #root = html("div", { class: "lw bench" });
  /** The elements of the header and of the panels, by name. */
  #parts = {};
  #listeners = {};

  constructor(model, shadow) {
    const tabs = model.get("tabs");
    const silence = html("p", { class: "warning silence", role: "status", hidden: "" }, SILENCE);
    this.#model = model;
    this.#tab = model.get("first_tab");
    this.#parts.header = html("header");
    for (const tab of tabs) {
      this.#parts[tab] = html("div", {
        class: `panel ${tab}`,
        role: "tabpanel",
        "aria-label": tab,
      });
    }
    this.#root.classList.toggle("alone", tabs.length === 1);
    this.#root.append(silence, ...Object.values(this.#parts));
    shadow.append(html("style", {}, model.get("style_sheet")), this.#root);

    const onWaiting = (isWaiting) => silence.toggleAttribute("hidden", !isWaiting);
    this.#kernel = new Kernel(model, () => this.#describe(), onWaiting);
    this.#controls = new Controls(this.#root, this.#kernel);
    bringToLife(this.#root);
    this.#listenToTabs(tabs);
    for (const name of Object.keys(this.#parts)) {
      this.#listeners[name] = () => {
        this.#draw(name);
        this.#kernel.keepPolling();
      };
      model.on(`change:part_${name}`, this.#listeners[name]);
      this.#draw(name);
    }
    this.#kernel.poll();
  }

  close() {
    this.#kernel.close();
    for (const [name, listener] of Object.entries(this.#listeners)) {
      this.#model.off(`change:part_${name}`, listener);
    }
  }

  #describe() {
    const names = Object.keys(this.#parts);
    const versions = names.map((name) => [name, this.#model.get(`part_${name}`)[0]]);
    return { tab: this.#tab, versions: Object.fromEntries(versions) };
  }

  /** Draws a part if it can be seen. A hidden panel is drawn when its tab is opened. */
  #draw(name) {
    if (name !== "header" && name !== this.#tab) return;
    const [, markup] = this.#model.get(`part_${name}`);
    morph(this.#parts[name], markup);
    this.#markTab();
    updateComponents(this.#parts[name], { plot: Plot, wipe: Wipe });
    this.#controls.showValues();
  }

  #markTab() {
    for (const [name, part] of Object.entries(this.#parts)) {
      part.hidden = name !== "header" && name !== this.#tab;
    }
    const next = this.#root.querySelector(".next");
    next?.toggleAttribute("data-here", next.dataset.go === this.#tab);
    for (const button of this.#root.querySelectorAll("[role=tab]")) {
      button.setAttribute("aria-selected", button.dataset.go === this.#tab);
      button.tabIndex = button.dataset.go === this.#tab ? 0 : -1;
    }
  }

  #open(tab) {
    if (!(tab in this.#parts)) return;
    this.#tab = tab;
    this.#draw(tab);
    this.#kernel.poll();
  }

  #listenToTabs(tabs) {
    this.#root.addEventListener("click", ({ target }) => {
      this.#open(target.closest("[data-go]")?.dataset.go);
    });
    this.#root.addEventListener("keydown", ({ target, key }) => {
      const step = { ArrowRight: 1, ArrowLeft: -1 }[key];
      if (step && target.matches("[role=tab]")) {
        this.#open(tabs.at((tabs.indexOf(this.#tab) + step) % tabs.length));
        this.#root.querySelector("[aria-selected=true]").focus();
      }
    });
  }
}

/** Hides the output that stands in for the widget while it has no kernel. */
function hidingStill(name) {
  const selectors = `.${name}, .jp-OutputArea-child:has(> .jp-OutputArea-output > .${name})`;
  return name && html("style", {}, `${selectors} { display: none !important; }`);
}

export default {
  render({ model, el }) {
    // The shadow keeps the notebook's styles out. The rest keeps its shortcuts off our keys.
    const host = html("div", { "data-lm-suppress-shortcuts": "true" });
    host.addEventListener("keydown", (event) => event.stopPropagation());
    el.append(host, hidingStill(model.get("still_class")));
    const workbench = new Workbench(model, host.attachShadow({ mode: "open" }));
    return () => workbench.close();
  },
};
