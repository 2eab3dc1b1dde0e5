import { element } from "./dom.js";

/** @typedef {import("./podfence.js").Result} Result */

/**
 * @param {Result} result
 * @returns {"refused" | "exempt" | "changed" | "admitted"}
 */
export function verdictOf({ allowed, exempt, patch }) {
  if (!allowed) return "refused";
  if (exempt) return "exempt";
  return patch.length > 0 ? "changed" : "admitted";
}

/**
 * @param {Result} result
 * @returns {HTMLElement}
 */
export function renderResult(result) {
  const verdict = verdictOf(result);
  const title = `${result.kind} ${result.namespace}/${result.name}`;
  const article = element("article", "", element("h2", "", element("span", `verdict ${verdict}`, verdict), " ", title));
  if (result.message) article.append(element("p", "reason", result.message));
  if (result.exempt) article.append(element("p", "", `Not judged: ${result.exempt}.`));
  article.append(...result.exceptions.map((name) => element("p", "", `Under exception "${name}".`)));
  article.append(...result.warnings.map((warning) => element("p", "warning", `Warning: ${warning}`)));

  if (result.nodes.length > 0) article.append(element("h3", "", "Where it can land"), renderNodes(result.nodes));
  if (result.changes.length > 0) {
    const causes = result.changes.map(({ what, cause }) => element("li", "", element("code", "", what), element("small", "", cause)));
    article.append(element("h3", "", "What changed, and why"), element("ul", "causes", ...causes));
  }
  if (result.diff.length > 0) {
    const lines = result.diff.map((line) => element(line.startsWith("+") ? "ins" : line.startsWith("-") ? "del" : "span", "", `${line}\n`));
    article.append(element("h3", "", "Diff"), element("pre", "diff", ...lines));
  }
  return article;
}

/**
 * @param {import("./podfence.js").Fit[]} nodes
 * @returns {HTMLElement}
 */
function renderNodes(nodes) {
  const head = element("tr", "", ...["Node", "Before", "After"].map((name) => element("th", "", name)));
  const rows = nodes.map(({ name, before, after }) => {
    const label = element("th", "", name);
    label.scope = "row";
    return element("tr", "", label, renderFit(before), renderFit(after ?? ["the Pod is refused"]));
  });
  return element("table", "nodes", element("thead", "", head), element("tbody", "", ...rows));
}

/**
 * @param {string[]} obstacles
 * @returns {HTMLElement}
 */
function renderFit(obstacles) {
  if (obstacles.length === 0) return element("td", "fits", element("strong", "", "fits"));
  return element("td", "blocked", element("strong", "", "no"), ...obstacles.map((obstacle) => element("small", "", obstacle)));
}
