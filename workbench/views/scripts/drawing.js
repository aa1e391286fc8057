// Drawing a Chart (see chart.py) as SVG, at the size at which it is shown.

import { html, svg } from "./dom.js";
import { placeLabels } from "./labels.js";
import { bytesText, linearTicks, logTicks, numberText } from "./scales.js";

const MARKS = {
  jpg: "M-1,0a1,1 0 1,0 2,0a1,1 0 1,0 -2,0",
  raw: "M-.9,-.9H.9V.9H-.9Z",
  smart: "M-1.15,-.8H1.15L0,1.2Z",
  proportion: "M-.4,-1.1H.4V-.4H1.1V.4H.4V1.1H-.4V.4H-1.1V-.4H-.4Z",
  original: "M0,-1.25L1.25,0L0,1.25L-1.25,0Z",
  unconverted: "M-1.15,.8H1.15L0,-1.2Z",
};
const LARGE_RADIUS_PX = 6;
const SMALL_RADIUS_PX = 3.5;
const RING_RADIUS_PX = 11;
const FONT_PX = 12;
const TICK_SPACING_PX = { x: 75, y: 45 };

/** `layout` has the `area` of the axes, their scales `x` and `y`, and the `shown` points. */
export function drawChart(chart, layout) {
  const { area } = layout;
  const measure = textMeasurer(layout.fontFamily);
  const guides = drawGuides(chart, layout, measure);
  const corners = frontCorners(chart, layout);
  const [width, height] = [area.right - area.left, area.bottom - area.top];
  const viewBox = `${area.left} ${area.top} ${width} ${height}`;
  const labels = drawLabels(layout, measure, [...guides.boxes, ...lineBoxes(corners)]);
  const backToFront = layout.shown.toReversed().sort((a, b) => Boolean(a.label) - Boolean(b.label));
  return [
    ...drawAxes(chart, layout),
    // A nested <svg> clips what a zoom has pushed outside the axes.
    svg(
      "svg",
      { x: area.left, y: area.top, width, height, viewBox },
      svg("polyline", { class: "front", points: corners.map(({ x, y }) => `${x},${y}`).join(" ") }),
      ...guides.elements,
      ...labels.map(({ leader }) => leader),
      ...backToFront.map((point) => drawPoint(point, chart, layout)),
      ...labels.map(({ label }) => label),
    ),
  ];
}

export function drawLegend(chart) {
  const entry = (sample, name, meaning) =>
    html("span", {}, sample, name, meaning && html("span", { class: "quiet" }, `: ${meaning}`));
  const icon = (...parts) => svg("svg", { viewBox: "-8 -8 16 16", class: "icon" }, ...parts);
  const has = (test) => chart.points.some(test);
  const marks = [
    chart.chosen !== null && entry(icon(svg("circle", { class: "ring", r: 6.5 })), "chosen"),
    has((p) => !p.is_allowed) && entry(icon(mark("jpg", 5, "hollow")), "outside your limits"),
    has((p) => !p.label && !p.is_early) && entry(icon(mark("jpg", 3)), "other loader settings"),
    has((p) => p.is_early) && entry(icon(mark("jpg", 4.5, "early")), "being measured"),
    chart.front.length > 1 &&
      entry(icon(svg("path", { class: "front", d: "M-8,4H0V-4H8" })), "fastest for the size"),
  ];
  const line = (entries) => html("p", { class: "legend" }, ...entries);
  const dot = (grade) => html("span", { class: `dot ${grade}` });
  return [
    line([...chart.grades.map(([grade, name]) => entry(dot(grade), name)), ...marks]),
    line(chart.modes.map(([mode, name, meaning]) => entry(icon(mark(mode, 5)), name, meaning))),
  ];
}

function mark(mode, radius, kind = "") {
  return svg("path", { class: `mark ${kind}`, d: MARKS[mode], transform: `scale(${radius})` });
}

function text(x, y, content, anchor, kind = "") {
  return svg("text", { x, y, "text-anchor": anchor, class: kind }, content);
}

function textMeasurer(fontFamily) {
  const context = document.createElement("canvas").getContext("2d");
  return (content, weight = 400) => {
    context.font = `${weight} ${FONT_PX}px ${fontFamily}`;
    return context.measureText(content).width + 4;
  };
}

function drawAxes(chart, { area, x, y, sizes, rates }) {
  const across = Math.max((area.right - area.left) / TICK_SPACING_PX.x, 3);
  const up = (area.bottom - area.top) / TICK_SPACING_PX.y;
  const middle = (area.left + area.right) / 2;
  return [
    ...linearTicks(rates, up).flatMap((rate) => [
      svg("path", { class: "grid", d: `M${area.left},${y.pixel(rate)}H${area.right}` }),
      text(area.left - 6, y.pixel(rate) + 4, numberText(rate), "end", "tick"),
    ]),
    ...logTicks(sizes, across).flatMap((size) => [
      svg("path", { class: "grid", d: `M${x.pixel(size)},${area.top}V${area.bottom + 4}` }),
      text(x.pixel(size), area.bottom + 18, bytesText(size), "middle", "tick"),
    ]),
    text(0, 13, chart.rate_title, "start", "tick"),
    text(middle, area.bottom + 36, "Dataset size, forecast (log scale)", "middle", "tick"),
  ];
}

/** Gives the guides' elements, and the boxes that the points' labels must leave free. */
function drawGuides(chart, { area, x, y }, measure) {
  const elements = [];
  const boxes = [];
  const add = (guide, from, to, spots) => {
    const kind = guide.is_limit ? "guide limit" : "guide";
    elements.push(svg("path", { class: kind, d: `M${from.x},${from.y}L${to.x},${to.y}` }));
    const labelled = boxes.filter((box) => !box.isLine);
    const isFree = ({ right, bottom }) =>
      labelled.every((box) => Math.abs(box.bottom - bottom) > 14 || box.right !== right);
    const { right, bottom } = spots.find(isFree) ?? spots[0];
    elements.push(text(right, bottom - 3, guide.label, "end", "guide-label"));
    boxes.push({ left: right - measure(guide.label), right, top: bottom - 14, bottom });
    boxes.push(...lineBoxes([from, to]));
  };
  for (const guide of chart.rate_guides) {
    const at = y.pixel(guide.value);
    const width = measure(guide.label);
    const spots = [area.right - 2, area.left + width].map((right) => ({ right, bottom: at - 1 }));
    add(guide, { x: area.left, y: at }, { x: area.right, y: at }, spots);
  }
  chart.size_guides.forEach((guide, number) => {
    const at = x.pixel(guide.value);
    const width = measure(guide.label);
    const right = at - width > area.left ? at - 4 : at + width;
    const spots = [{ right, bottom: area.top + 16 * (number + 1) }];
    add(guide, { x: at, y: area.top }, { x: at, y: area.bottom }, spots);
  });
  return { elements, boxes };
}

/** The corners of the Pareto front, which is a staircase. */
function frontCorners(chart, { x, y }) {
  const steps = chart.front.map((id) => chart.points.find((point) => point.id === id));
  return steps.flatMap((point, number) =>
    [steps[number - 1], point].filter(Boolean).map((level) => ({
      x: x.pixel(point.size_bytes[0]),
      y: y.pixel(level.images_per_s[0]),
    })),
  );
}

function lineBoxes(corners) {
  return corners.slice(1).map((to, number) => ({
    left: Math.min(corners[number].x, to.x),
    right: Math.max(corners[number].x, to.x),
    top: Math.min(corners[number].y, to.y),
    bottom: Math.max(corners[number].y, to.y),
    isLine: true,
  }));
}

function drawLabels({ area, shown }, measure, taken) {
  const labelled = shown.filter((point) => point.label);
  const weightOf = (point) => (point.isChosen ? 600 : 400);
  const wanted = labelled.map((p) => ({ x: p.x, y: p.y, width: measure(p.label, weightOf(p)) }));
  return placeLabels(wanted, shown, area, taken).flatMap((box, number) => {
    if (!box) return [];
    const point = labelled[number];
    const label = text((box.left + box.right) / 2, box.bottom - 3, point.label, "middle", "label");
    label.setAttribute("font-weight", weightOf(point));
    label.dataset.id = point.id;
    const d = `M${point.x},${point.y}L${box.leader.x},${box.leader.y}`;
    return { leader: svg("path", { class: "leader", d }), label };
  });
}

function drawPoint(point, chart, { x, y }) {
  const [, lowSize, highSize] = point.size_bytes.map((size) => x.pixel(size) - point.x);
  const [, lowRate, highRate] = point.images_per_s.map((rate) => y.pixel(rate) - point.y);
  const intervals = `M0,${lowRate}V${highRate}M${lowSize},0H${highSize}`;
  const kind = point.is_early ? "early" : point.is_allowed ? "" : "hollow";
  const radius = point.label || point.is_early ? LARGE_RADIUS_PX : SMALL_RADIUS_PX;
  return svg(
    "g",
    {
      class: `point ${point.grade}`,
      "data-id": point.id,
      transform: `translate(${point.x},${point.y})`,
    },
    point.label && svg("path", { class: "interval", d: intervals }),
    svg("circle", { class: "halo", r: RING_RADIUS_PX }),
    point.id === chart.chosen && svg("circle", { class: "ring", r: RING_RADIUS_PX - 1 }),
    mark(point.mode, radius, kind),
  );
}
