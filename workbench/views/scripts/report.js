// The script of a report.

import { bringToLife, updateComponents } from "./page.js";
import { Plot } from "./plot.js";

const report = document.querySelector(".lw");
bringToLife(report);
updateComponents(report, { plot: Plot });

window.addEventListener("beforeprint", () => {
  for (const details of report.querySelectorAll("details")) details.open = true;
});
