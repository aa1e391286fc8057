// Making elements. Text is always added as text, so a user's names never become markup.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

export function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);
}

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    element.setAttribute(name, value);
  }
  element.append(...children.filter(Boolean));
  return element;
}

export function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

/** Where an event happened, in pixels from an element's top left. */
export function placeIn(element, event) {
  const box = element.getBoundingClientRect();
  return { x: event.clientX - box.left, y: event.clientY - box.top };
}

/** Makes the buttons that zoom a picture. `zoom` takes a factor, and `reset` nothing. */
export function zoomButtons(zoom, reset) {
  const button = (text, label, onClick) => {
    const made = html("button", { "aria-label": label, title: label }, text);
    made.addEventListener("click", onClick);
    return made;
  };
  return html(
    "div",
    { class: "zoom" },
    button("+", "Zoom in", () => zoom(2)),
    button("−", "Zoom out", () => zoom(1 / 2)),
    button("Fit", "Show all", reset),
  );
}

/** Calls the function that `actions` has for a key, unless a modifier is held. */
export function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    const isPlain = !(event.ctrlKey || event.metaKey || event.altKey);
    if (event.target === element && isPlain && Object.hasOwn(actions, event.key)) {
      event.preventDefault();
      actions[event.key]();
    }
  });
}

const DRAG_FROM_PX = 5;

/** Tells drags from clicks. The handlers are given places in the element. */
export function onDrag(element, { move, end, click }) {
  let start = null;
  let last = null;
  element.addEventListener("pointerdown", (event) => {
    if (event.button === 0) {
      element.setPointerCapture(event.pointerId);
      start = placeIn(element, event);
      last = null;
    }
  });
  element.addEventListener("pointermove", (event) => {
    const now = placeIn(element, event);
    if (start && (last || Math.hypot(now.x - start.x, now.y - start.y) > DRAG_FROM_PX)) {
      move({ start, before: last ?? start, now, event });
      last = now;
    }
  });
  for (const type of ["pointerup", "pointercancel"]) {
    element.addEventListener(type, () => {
      if (start && last) end?.({ start, now: last, isCancelled: type === "pointercancel" });
      else if (start && type === "pointerup") click?.(start);
      start = null;
    });
  }
}

/** Zooms on a pinch, or on the wheel with Ctrl. The wheel alone still scrolls the page. */
export function onPinch(element, zoom) {
  const listener = (event) => {
    if (event.ctrlKey || event.metaKey) {
      event.preventDefault();
      zoom(Math.exp(-clamp(event.deltaY, -40, 40) / 100), placeIn(element, event));
    }
  };
  element.addEventListener("wheel", listener, { passive: false });
}
