// The axes of the plot: from values to pixels and back, and round values for ticks.

/** Maps the values from `low` to `high` onto the pixels from `start` to `end`. */
export function scale([low, high], [start, end], { isLog = false } = {}) {
  const [forward, back] = isLog ? [Math.log, Math.exp] : [Number, Number];
  const pixelsPerUnit = (end - start) / (forward(high) - forward(low));
  return {
    pixel: (value) => start + (forward(value) - forward(low)) * pixelsPerUnit,
    value: (pixel) => back(forward(low) + (pixel - start) / pixelsPerUnit),
  };
}

export function linearTicks([low, high], most) {
  const power = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((s) => (high - low) / s <= most);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, n) => (first + n) * step);
}

export function logTicks([low, high], most) {
  if (high / low < 3) return linearTicks([low, high], most);
  let ticks = [];
  for (const factors of [[1, 1.5, 2, 3, 5, 7], [1, 2, 5], [1, 3], [1]]) {
    ticks = [];
    for (let power = 10 ** Math.floor(Math.log10(low)); power <= high; power *= 10) {
      ticks.push(...factors.map((f) => f * power).filter((tick) => tick >= low && tick <= high));
    }
    if (ticks.length <= most) break;
  }
  return ticks;
}

export function numberText(value) {
  return value.toLocaleString("en-US", { maximumSignificantDigits: 5 });
}

export function bytesText(bytes) {
  const units = ["B", "kB", "MB", "GB", "TB", "PB"];
  const power = Math.min(Math.floor(Math.log10(bytes) / 3 + 1e-9), units.length - 1);
  return `${numberText(bytes / 1000 ** power)} ${units[power]}`;
}
