// The grid of namespaces by groups of Nodes, and the witness of a hole.

import { button, element, headingFor } from "./dom.js";

/** @typedef {import("./podfence.js").Reach} Reach */

/**
 * @param {ReturnType<typeof import("./podfence.js").reach>} answer
 * @returns {HTMLElement[]}
 */
export function renderReach({ report, error }) {
  const heading = element("h2", "", "Where any Pod could get");
  if (!report) return [heading, element("p", "", `No answer: ${error}.`)];
  const detail = element("div", "witness");
  detail.ariaLive = "polite";
  const verdict = report.holes.length > 0 ? "Choose a hole to see what gets through it." : `${report.summary.verdict.replace(/^./, (it) => it.toUpperCase())}.`;
  const trust = element("details", "", element("summary", "", "What this takes on trust"), element("ul", "", ...report.assumptions.map((it) => element("li", "", it))));
  const exempt = report.exempt.length > 0 ? ` Exempt, and so left out: ${report.exempt.join(", ")}.` : "";
  return [heading, element("div", "scrolling", renderGrid(report, detail)), element("p", "", verdict + exempt), detail, trust];
}

/**
 * @param {Reach} report
 * @param {HTMLElement} detail Shows the hole that is chosen.
 * @returns {HTMLElement}
 */
function renderGrid({ grid, nodeGroups, holes }, detail) {
  const columns = grid.columns.map((id) => headingFor(nodeGroups.find((group) => group.id === id)?.nodes ?? [id]));
  const rows = grid.rows.map((row) => {
    const label = element("th", "", row.namespaces.join(", "));
    label.scope = "row";
    const cells = row.cells.map((cell, column) => {
      const hole = holes[row.holes[column] ?? -1];
      return hole ? renderHole(hole, detail) : element("td", cell === "closed" ? "blocked" : "fits", cell === "closed" ? "no" : "yes");
    });
    return element("tr", "", label, ...cells);
  });
  return element("table", "grid", element("thead", "", element("tr", "", element("th", "", "Namespace"), ...columns)), element("tbody", "", ...rows));
}

/**
 * @param {Reach["holes"][number]} hole
 * @param {HTMLElement} detail
 * @returns {HTMLElement}
 */
function renderHole({ type, namespace, fence, cause, fix, witness }, detail) {
  const show = () => {
    const story = `${namespace} can ${type === "escape" ? "leave" : "enter"} ${fence} through ${cause}. To close it, ${fix}.`;
    detail.replaceChildren(element("p", "", story), element("pre", "", JSON.stringify(witness, null, 2)));
  };
  return element("td", "hole", button(type, show));
}
