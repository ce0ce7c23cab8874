// A row for each camera and a column for each day or hour. A cell has the colour of its commonest class.
import { $, element, markCurrent, words } from "./page.js";

export function showTimeline(timeline, colours, when, choose) {
  if (!timeline) return $("timeline").replaceChildren();
  const cells = Map.groupBy(timeline.counts, ([camera, column]) => `${column} ${camera}`);
  const heading = (column) => element("th", { title: column }, column.includes("T") ? column.slice(11) : column.slice(5));

  function cell(camera, column) {
    const counts = cells.get(`${column} ${camera}`);
    if (!counts) return element("td");
    const title = `${column.replace("T", ", hour ")}: ${counts.map(([, , label, count]) => `${label} ${count}`).join(", ")}`;
    const total = counts.reduce((sum, [, , , count]) => sum + count, 0);
    const button = element("button", { title, onclick: () => choose(camera, column) }, total);
    button.style.background = `color-mix(in srgb, ${colours.get(counts[0][2])} 65%, white)`;
    markCurrent(button, column === when);
    return element("td", {}, button);
  }

  const day = timeline.columns[0].includes("T") ? timeline.columns[0].slice(0, 10) : "";
  const rows = timeline.cameras.map((camera) =>
    element("tr", {}, element("th", {}, words(camera)), ...timeline.columns.map((column) => cell(camera, column))));
  const head = element("thead", {}, element("tr", {}, element("th", {}, day), ...timeline.columns.map(heading)));
  const leftOut = Object.entries(timeline.left_out).filter(([, count]) => count).map(([what, count]) => `${count} ${what}`);
  const remark = leftOut.length ? [element("p", { className: "quiet" }, `Not shown: ${leftOut.join(" and ")}.`)] : [];
  $("timeline").replaceChildren(element("table", {}, head, element("tbody", {}, ...rows)), ...remark);
}
