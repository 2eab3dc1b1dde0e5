import { element, headingFor } from "./dom.js";

/** @typedef {import("./podfence.js").Result} Result */
/** @typedef {import("./podfence.js").Evaluation} Evaluation */

/** In the order in which they are shown. */
const VERDICTS = ["refused", "fitting no Node", "changed", "with changed Pods", "admitted", "exempt"];
/** Results after these start folded, unless they are bad news. */
const UNFOLDED = 5;

/**
 * @param {Result} result
 * @returns {string}
 */
function verdictOf({ allowed, exempt, patch, nodes, kind, object }) {
  if (!allowed) return "refused";
  if (nodes.length > 0 && nodes.every(({ after }) => after?.length)) return "fitting no Node";
  if (exempt) return "exempt";
  if (patch.length === 0) return "admitted";
  return object && "kind" in object && object.kind === kind ? "changed" : "with changed Pods";
}

/**
 * @param {Evaluation} evaluation
 * @returns {string}
 */
export function summarise({ results, skipped, problems }) {
  const verdicts = results.map(verdictOf);
  const counts = VERDICTS.filter((it) => verdicts.includes(it)).map((it) => `${verdicts.filter((other) => other === it).length} ${it}`);
  const unjudged = Object.values(skipped).reduce((sum, count) => sum + count, 0);
  const faulty = [...new Set(problems.map((problem) => problem.input))].map((input) => `there is a mistake in the ${input}`);
  return [...counts, ...(unjudged > 0 ? [`${unjudged} not judged`] : []), ...faulty].join(", ") || "the manifest holds no Pod or workload";
}

/**
 * @param {Evaluation} evaluation
 * @returns {HTMLElement[]}
 */
export function renderEvaluation({ results, notes, skipped }) {
  /** @type {(result: Result) => number} */
  const rank = (result) => VERDICTS.indexOf(verdictOf(result));
  const articles = [...results].sort((a, b) => rank(a) - rank(b)).map((it, index) => renderResult(it, index < UNFOLDED || rank(it) < 2));
  const kinds = Object.entries(skipped).map(([kind, count]) => `${count} ${kind}`);
  const remarks = [...notes, ...(kinds.length > 0 ? [`Not judged: ${kinds.join(", ")}.`] : [])].map((note) => element("p", "warning", note));
  const refused = results.filter((result) => !result.allowed).length;
  return [...articles.slice(0, refused), ...remarks, ...articles.slice(refused)];
}

/**
 * @param {Result} result
 * @param {boolean} isOpen
 * @returns {HTMLElement}
 */
function renderResult(result, isOpen) {
  const verdict = verdictOf(result);
  const title = `${result.kind} ${result.namespace}/${result.name}`;
  const label = { "with changed Pods": "Pods changed", "fitting no Node": "fits no Node" }[verdict] ?? verdict;
  const badge = element("span", `verdict ${verdict.replaceAll(" ", "-")}`, label);
  const article = element("details", "result", element("summary", "", element("h2", "", badge, " ", title)));
  article.open = isOpen;
  if (verdict === "with changed Pods") article.append(element("p", "", `The ${result.kind} is stored as you wrote it. This is what each of its Pods gets.`));
  if (verdict === "fitting no Node") article.append(element("p", "reason", "It is admitted, but the Pod fits none of these Nodes, and would stay Pending."));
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
  /** @type {Map<string, import("./podfence.js").Fit & {names: string[]}>} */
  const alike = new Map();
  for (const fit of nodes) {
    const key = JSON.stringify([fit.before, fit.after, fit.preferred]);
    if (!alike.has(key)) alike.set(key, { ...fit, names: [] });
    alike.get(key)?.names.push(fit.name);
  }
  const rows = [...alike.values()].map(({ names, before, after, preferred }) => {
    const label = headingFor(names);
    label.scope = "row";
    return element("tr", "", label, renderFit(before, false), renderFit(after ?? ["the Pod is refused"], preferred));
  });
  return element("table", "nodes", element("thead", "", head), element("tbody", "", ...rows));
}

/**
 * @param {string[]} obstacles
 * @param {boolean} isPreferred
 * @returns {HTMLElement}
 */
function renderFit(obstacles, isPreferred) {
  if (obstacles.length === 0) return element("td", "fits", element("strong", "", isPreferred ? "fits, and is preferred" : "fits"));
  return element("td", "blocked", element("strong", "", "no"), ...obstacles.map((obstacle) => element("small", "", obstacle)));
}
