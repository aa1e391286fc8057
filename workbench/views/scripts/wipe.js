// Two pictures in one, with a divider between them, which pan and zoom together.

import { clamp, html, onDrag, onKeys, onPinch, placeIn, zoomButtons } from "./dom.js";

const MAX_ZOOM = 16;
const PAN_STEP_PX = 40;
const DIVIDER_STEP = 0.05;

export class Wipe {
  #zoom = 1;
  /** The picture's top left corner, as shares of the viewport. */
  #corner = { x: 0, y: 0 };
  #divider = 0.5;
  #name;
  #images = { left: html("img", { draggable: false }), right: html("img", { draggable: false }) };
  #labels = { left: html("span", { class: "left" }), right: html("span", { class: "right" }) };
  #viewport = html("div", { class: "viewport", tabindex: 0, role: "application" });
  #handle = html("div", { class: "handle", tabindex: 0, role: "slider", "aria-label": "Divider" });
  #stage = html("div", { class: "stage" });

  constructor(host) {
    const { left, right } = this.#images;
    this.#viewport.setAttribute("aria-label", "The picture. Arrow keys pan, and + and − zoom.");
    this.#viewport.append(left, html("div", { class: "clipped" }, right));
    const buttons = zoomButtons(
      (factor) => this.#zoomBy(factor),
      () => this.#zoomBy(1 / MAX_ZOOM),
    );
    this.#stage.append(this.#viewport, this.#handle, ...Object.values(this.#labels), buttons);
    host.replaceChildren(this.#stage);
    this.#listenToViewport();
    this.#listenToHandle();
  }

  update({ size: [width, height], name, ...sides }) {
    for (const [side, { picture, label }] of Object.entries(sides)) {
      this.#images[side].src = `data:image/webp;base64,${picture}`;
      this.#images[side].alt = `${name}, ${label}`;
      this.#labels[side].textContent = label;
    }
    this.#stage.style.setProperty("--aspect", width / height);
    if (name !== this.#name) this.#zoom = 1;
    this.#name = name;
    this.#draw();
  }

  #listenToViewport() {
    const viewport = this.#viewport;
    onPinch(viewport, (factor, place) => this.#zoomBy(factor, place));
    onDrag(viewport, {
      click: (place) => this.#zoomOnClick(place),
      move: ({ before, now }) => this.#pan(now.x - before.x, now.y - before.y),
    });
    onKeys(viewport, {
      ArrowLeft: () => this.#pan(PAN_STEP_PX, 0),
      ArrowRight: () => this.#pan(-PAN_STEP_PX, 0),
      ArrowUp: () => this.#pan(0, PAN_STEP_PX),
      ArrowDown: () => this.#pan(0, -PAN_STEP_PX),
      "+": () => this.#zoomBy(2),
      "=": () => this.#zoomBy(2),
      "-": () => this.#zoomBy(1 / 2),
      0: () => this.#zoomBy(1 / MAX_ZOOM),
    });
  }

  #listenToHandle() {
    const viewport = this.#viewport;
    onDrag(this.#handle, {
      click: ({ y }) => this.#zoomOnClick({ x: this.#divider * viewport.clientWidth, y }),
      move: ({ event }) => this.#divideAt(placeIn(viewport, event).x / viewport.clientWidth),
    });
    onKeys(this.#handle, {
      ArrowLeft: () => this.#divideAt(this.#divider - DIVIDER_STEP),
      ArrowRight: () => this.#divideAt(this.#divider + DIVIDER_STEP),
      Home: () => this.#divideAt(0),
      End: () => this.#divideAt(1),
    });
  }

  #divideAt(share) {
    this.#divider = clamp(share, 0, 1);
    this.#draw();
  }

  #pan(rightPx, downPx) {
    this.#corner.x += rightPx / this.#viewport.clientWidth;
    this.#corner.y += downPx / this.#viewport.clientHeight;
    this.#draw();
  }

  /** Zooms in, and after a few clicks out again. */
  #zoomOnClick(place) {
    this.#zoomBy(this.#zoom < MAX_ZOOM / 2 ? 2 : 1 / MAX_ZOOM, place);
  }

  /** Zooms so that what is at a place stays there. The default is the middle. */
  #zoomBy(factor, place) {
    const { clientWidth, clientHeight } = this.#viewport;
    const at = place ? { x: place.x / clientWidth, y: place.y / clientHeight } : { x: 0.5, y: 0.5 };
    const zoom = clamp(this.#zoom * factor, 1, MAX_ZOOM);
    for (const axis of ["x", "y"]) {
      this.#corner[axis] = at[axis] + ((this.#corner[axis] - at[axis]) * zoom) / this.#zoom;
    }
    this.#zoom = zoom;
    this.#draw();
  }

  #draw() {
    const { style } = this.#stage;
    for (const axis of ["x", "y"]) {
      this.#corner[axis] = clamp(this.#corner[axis], 1 - this.#zoom, 0);
      style.setProperty(`--${axis}`, `${100 * this.#corner[axis]}%`);
    }
    style.setProperty("--zoom", this.#zoom);
    style.setProperty("--divider", `${100 * this.#divider}%`);
    this.#stage.classList.toggle("zoomed", this.#zoom > 1);
    this.#handle.setAttribute("aria-valuenow", Math.round(100 * this.#divider));
  }
}
