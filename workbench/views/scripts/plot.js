// Size against throughput: hovering, picking and zooming, and the link to the table.

import { clamp, html, onDrag, onKeys, onPinch, placeIn, svg, zoomButtons } from "./dom.js";
import { drawChart, drawLegend } from "./drawing.js";
import { distance } from "./labels.js";
import { scale } from "./scales.js";

const MARGIN_PX = { left: 52, right: 22, top: 30, bottom: 42 };
const HEIGHT_PX = { low: 330, high: 420 };
const REACH_PX = 28;
const MIN_BOX_PX = 12;
const MIN_SIZE_SPAN = 1.001;
const PLOT_HELP = "Arrow keys move between the points, Enter picks one, and + and − zoom.";

export class Plot {
  #host;
  #chart;
  #pickAction;
  #layout;
  /** The sizes and the rates in view, or null for all of them. */
  #window = null;
  #activeId = null;
  #canvas = svg("svg");
  #box = html("div", { class: "selection", hidden: "" });
  #tip = html("div", { class: "tip", role: "status", hidden: "" });
  #legend = html("div");
  #frame = html("div", { class: "frame", tabindex: 0, role: "application" });

  constructor(host) {
    this.#host = host;
    this.#frame.setAttribute("aria-label", `Dataset size against throughput. ${PLOT_HELP}`);
    this.#frame.append(this.#canvas, this.#box, this.#tip);
    const buttons = zoomButtons(
      (factor) => this.#zoom(factor),
      () => this.#show(null),
    );
    host.replaceChildren(this.#frame, buttons, this.#legend);
    this.#listenToPointer();
    this.#listenToKeys();
    this.#listenToTable();
    new ResizeObserver(() => requestAnimationFrame(() => this.#draw())).observe(host);
  }

  update({ chart, pick }) {
    if (chart.rate_title !== this.#chart?.rate_title) this.#window = null;
    if (chart.chosen !== this.#chart?.chosen) this.#showChosenRow();
    this.#chart = chart;
    this.#pickAction = pick;
    this.#legend.replaceChildren(...drawLegend(chart));
    this.#draw();
  }

  #draw() {
    const width = this.#host.clientWidth;
    if (!width) return; // Its tab is hidden. Showing that resizes it.
    const chart = this.#chart;
    const height = clamp(0.55 * width, HEIGHT_PX.low, HEIGHT_PX.high);
    const { left, top } = MARGIN_PX;
    const area = { left, top, right: width - MARGIN_PX.right, bottom: height - MARGIN_PX.bottom };
    const { sizes, rates } = this.#window ?? this.#wholeWindow();
    const x = scale(sizes, [area.left, area.right], { isLog: true });
    const y = scale(rates, [area.bottom, area.top]);
    const isInside = (p) => p.x >= left && p.x <= area.right && p.y >= top && p.y <= area.bottom;
    const placed = (point) => ({
      ...point,
      x: x.pixel(point.size_bytes[0]),
      y: y.pixel(point.images_per_s[0]),
      isChosen: point.id === chart.chosen,
    });
    const shown = chart.points.map(placed).filter(isInside);
    const { fontFamily } = getComputedStyle(this.#host);
    this.#layout = { area, x, y, sizes, rates, shown, fontFamily };
    this.#canvas.setAttribute("viewBox", `0 0 ${width} ${height}`);
    this.#canvas.replaceChildren(...drawChart(chart, this.#layout));
    this.#activate(this.#activeId);
  }

  /** Scrolls the table to the chosen row, if that is out of sight. The page itself stays. */
  #showChosenRow() {
    const row = this.#host.closest("[data-explorer]")?.querySelector("tr.chosen");
    const rows = row?.closest(".rows");
    if (!rows) return;
    const top = row.offsetTop - rows.scrollTop;
    if (top < row.offsetHeight || top + row.offsetHeight > rows.clientHeight) {
      rows.scrollTop = row.offsetTop - rows.clientHeight / 2;
    }
  }

  #wholeWindow() {
    return { sizes: this.#chart.size_range, rates: [0, this.#chart.top_rate] };
  }

  #listenToPointer() {
    const frame = this.#frame;
    frame.addEventListener("pointermove", (event) => {
      if (!event.buttons) this.#activate(this.#nearest(placeIn(frame, event))?.id);
    });
    frame.addEventListener("pointerleave", (event) => {
      if (event.pointerType === "mouse") this.#activate(null);
    });
    frame.addEventListener("dblclick", (event) => {
      if (!this.#nearest(placeIn(frame, event))) this.#show(null);
    });
    onPinch(frame, (factor, place) => this.#zoom(factor, place));
    onDrag(frame, {
      click: (place) => {
        this.#activate(this.#nearest(place)?.id);
        this.#pick();
      },
      move: ({ start, now }) => this.#drawBox(start, now),
      end: ({ start, now, isCancelled }) => {
        this.#box.hidden = true;
        const isBox = Math.min(Math.abs(now.x - start.x), Math.abs(now.y - start.y)) > MIN_BOX_PX;
        if (isBox && !isCancelled) this.#show(this.#windowBetween(start, now));
      },
    });
  }

  #listenToKeys() {
    this.#frame.addEventListener("blur", () => this.#activate(null));
    onKeys(this.#frame, {
      ArrowRight: () => this.#step((a, b) => a.x - b.x || b.y - a.y),
      ArrowLeft: () => this.#step((a, b) => b.x - a.x || a.y - b.y),
      ArrowUp: () => this.#step((a, b) => b.y - a.y),
      ArrowDown: () => this.#step((a, b) => a.y - b.y),
      Enter: () => this.#pick(),
      "+": () => this.#zoom(2),
      "=": () => this.#zoom(2),
      "-": () => this.#zoom(1 / 2),
      0: () => this.#show(null),
    });
  }

  #listenToTable() {
    const explorer = this.#host.closest("[data-explorer]");
    const idIn = (row) => (row ? Number(row.dataset.id) : null);
    for (const type of ["pointerover", "focusin"]) {
      explorer?.addEventListener(type, ({ target }) => {
        if (!this.#host.contains(target)) this.#activate(idIn(target.closest("tr[data-id]")));
      });
    }
    explorer?.addEventListener("pointerleave", ({ pointerType }) => {
      if (pointerType === "mouse") this.#activate(null);
    });
  }

  #nearest(place) {
    const inReach = this.#layout.shown.filter((point) => distance(point, place) < REACH_PX);
    return inReach.sort((a, b) => distance(a, place) - distance(b, place))[0];
  }

  #find(id) {
    return this.#layout?.shown.find((point) => point.id === id);
  }

  /** Goes to the next point in an order. The first step goes to the chosen one. */
  #step(order) {
    const sorted = this.#layout.shown.toSorted(order);
    const active = this.#find(this.#activeId);
    const next = active ? sorted[sorted.indexOf(active) + 1] : this.#find(this.#chart.chosen);
    this.#activate((next ?? active ?? sorted[0])?.id);
  }

  #pick() {
    if (this.#pickAction && this.#find(this.#activeId)) {
      const detail = { action: this.#pickAction, arguments: { id: this.#activeId } };
      this.#host.dispatchEvent(new CustomEvent("action", { detail, bubbles: true }));
    }
  }

  /** Shows a point's figures, and marks it and its row. */
  #activate(id) {
    this.#activeId = id;
    const scope = this.#host.closest("[data-explorer]") ?? this.#host;
    for (const element of scope.querySelectorAll("[data-id]")) {
      element.toggleAttribute("data-active", Number(element.dataset.id) === id);
    }
    const point = this.#find(id);
    const tip = this.#tip;
    tip.hidden = !point;
    this.#frame.classList.toggle("can-pick", Boolean(point && this.#pickAction));
    if (!point) return;
    const lines = point.figures.map((line) => html("div", {}, line));
    tip.replaceChildren(html("b", {}, point.title), ...lines);
    const left = clamp(point.x - tip.offsetWidth / 2, 0, this.#host.clientWidth - tip.offsetWidth);
    const isBelow = point.y < this.#layout.area.bottom / 2;
    tip.style.translate = `${left}px ${isBelow ? point.y + 18 : point.y - 18 - tip.offsetHeight}px`;
  }

  #drawBox(a, b) {
    this.#activate(null);
    this.#box.hidden = false;
    Object.assign(this.#box.style, {
      left: `${Math.min(a.x, b.x)}px`,
      top: `${Math.min(a.y, b.y)}px`,
      width: `${Math.abs(a.x - b.x)}px`,
      height: `${Math.abs(a.y - b.y)}px`,
    });
  }

  /** Zooms about a place, or else about the active or the chosen point. */
  #zoom(factor, place) {
    const { area } = this.#layout;
    const middle = { x: (area.left + area.right) / 2, y: (area.top + area.bottom) / 2 };
    const at = place ?? this.#find(this.#activeId) ?? this.#find(this.#chart.chosen) ?? middle;
    const towards = (x, y) => ({ x: at.x + (x - at.x) / factor, y: at.y + (y - at.y) / factor });
    this.#show(this.#windowBetween(towards(area.left, area.top), towards(area.right, area.bottom)));
  }

  /** The sizes and the rates between two places, as far as the whole plot has them. */
  #windowBetween(a, b) {
    const whole = this.#wholeWindow();
    const span = (axis, limits) =>
      [a, b]
        .map((place) => clamp(this.#layout[axis].value(place[axis]), ...limits))
        .sort((low, high) => low - high);
    const [sizes, rates] = [span("x", whole.sizes), span("y", whole.rates)];
    const isTooSmall = sizes[1] / sizes[0] < MIN_SIZE_SPAN || rates[0] === rates[1];
    return isTooSmall ? this.#window : { sizes, rates };
  }

  #show(window) {
    this.#window = window;
    this.#draw();
  }
}
