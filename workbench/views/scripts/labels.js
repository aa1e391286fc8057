// Labelling points so that each label is plainly that of its own point.

import { clamp } from "./dom.js";

const LINE_HEIGHT_PX = 14;
const GAPS_PX = [13, 26, 42, 62];
const CLEARANCE_PX = 8;
const DIRECTIONS = [0, 180, -45, -135, -90, 45, 135, 90].map((degrees) => ({
  x: Math.cos((degrees * Math.PI) / 180),
  y: Math.sin((degrees * Math.PI) / 180),
}));

/**
 * Finds a box for each label of `wanted`, which are { x, y, width }, the first ones first.
 * A box keeps away from the other `points`, and overlaps none that is `taken`.
 * A label with no room gets null.
 */
export function placeLabels(wanted, points, area, taken) {
  const boxes = [...taken];
  return wanted.map((label) => {
    const others = points.filter((point) => distance(point, label) > 1);
    const spot = spotsAround(label).find((box) => {
      if (!contains(area, box) || boxes.some((other) => overlap(box, other))) return false;
      const steps = stepsAlong(label, box.leader);
      const isClear = (point) => isClearOf(point, label, box, steps);
      return !boxes.some((other) => crosses(steps, other)) && others.every(isClear);
    });
    if (spot) boxes.push(spot);
    return spot ?? null;
  });
}

function spotsAround({ x, y, width }) {
  return GAPS_PX.flatMap((gap) =>
    DIRECTIONS.map((direction) => {
      const leader = { x: x + gap * direction.x, y: y + gap * direction.y };
      const left = leader.x + ((Math.round(direction.x) - 1) * width) / 2;
      const top = leader.y + ((Math.round(direction.y) - 1) * LINE_HEIGHT_PX) / 2;
      return { left, top, right: left + width, bottom: top + LINE_HEIGHT_PX, leader };
    }),
  );
}

/** `steps` are places along the leader. */
function isClearOf(point, anchor, box, steps) {
  const nearest = {
    x: clamp(point.x, box.left, box.right),
    y: clamp(point.y, box.top, box.bottom),
  };
  // A neighbour that touches the anchor is in the way only if the leader heads for it.
  const room = Math.min(CLEARANCE_PX, distance(point, anchor));
  const isBoxClear = distance(point, nearest) > CLEARANCE_PX + 3;
  return isBoxClear && steps.every((step) => distance(step, point) >= room);
}

function stepsAlong(from, to) {
  const count = Math.ceil(distance(from, to) / 4);
  return Array.from({ length: count }, (_, n) => ({
    x: from.x + ((to.x - from.x) * (n + 1)) / count,
    y: from.y + ((to.y - from.y) * (n + 1)) / count,
  }));
}

function crosses(steps, box) {
  const isInside = ({ x, y }) => box.left < x && x < box.right && box.top < y && y < box.bottom;
  return !box.isLine && steps.some(isInside);
}

export function distance(a, b) {
  return Math.sqrt((a.x - b.x) ** 2 + (a.y - b.y) ** 2); // Math.hypot is many times slower.
}

function overlap(a, b) {
  return a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
}

function contains(outer, inner) {
  const fitsAcross = outer.left <= inner.left && inner.right <= outer.right;
  return fitsAcross && outer.top <= inner.top && inner.bottom <= outer.bottom;
}
