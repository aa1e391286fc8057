// Sorting a table by a column. The heading's aria-sort holds the state.

/** Sorts by a heading's column: upwards, or downwards if it is sorted upwards already. */
export function sortBy(heading) {
  const order = heading.getAttribute("aria-sort") === "ascending" ? "descending" : "ascending";
  sortRows(heading.closest("table"), heading.cellIndex, order);
}

/** Sorts a new table as the user had sorted the one that it replaces. */
export function sortLike(old, table) {
  const heading = old.querySelector("th[aria-sort]");
  if (heading) sortRows(table, heading.cellIndex, heading.getAttribute("aria-sort"));
}

function sortRows(table, column, order) {
  for (const heading of table.tHead.rows[0].cells) {
    if (heading.cellIndex === column) heading.setAttribute("aria-sort", order);
    else heading.removeAttribute("aria-sort");
  }
  const sign = order === "ascending" ? 1 : -1;
  const [body] = table.tBodies;
  const byCell = (a, b) => compareCells(a.cells[column], b.cells[column], sign);
  body.append(...[...body.rows].sort(byCell));
}

/** Compares by data-value if the cells have one. Gaps come last in either order. */
function compareCells(a, b, sign) {
  const [first, second] = [a.dataset.value, b.dataset.value];
  if (first === undefined) {
    return sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
  }
  return (first === "") - (second === "") || sign * (first - second);
}
