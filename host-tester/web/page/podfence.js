// The podfence policy for JavaScript, in a browser or in Node.

import init, * as bindings from "./bindings.js";

/**
 * Each is YAML or JSON, with any number of documents.
 * @typedef {object} Inputs
 * @property {string} settings Bare, or inside a ClusterAdmissionPolicy.
 * @property {string} namespaces A manifest that names none is put in the one given, if there is just one.
 * @property {string} manifest Pods, workloads or AdmissionReviews.
 * @property {string} nodes Nodes to match the Pods against.
 */

/** @typedef {{line: number, column: number, message: string}} Problem */

/**
 * Why the Pod could not land on a Node. An empty list means that it could.
 * @typedef {{name: string, before: string[], after: string[] | null, preferred: boolean}} Fit
 */

/**
 * One entry of `podfence run -o json`, with a diff and the Nodes.
 * @typedef {object} Result
 * @property {string} source
 * @property {string} kind
 * @property {string} namespace
 * @property {string} name
 * @property {boolean} allowed
 * @property {string | null} message
 * @property {number | null} code
 * @property {string[]} warnings
 * @property {string | null} exempt
 * @property {{what: string, cause: string}[]} changes
 * @property {{rule: string, type: "edit" | "violation" | "warning", source: string, message: string}[]} findings
 * @property {string[]} exceptions The names of those that applied.
 * @property {{op: string, path: string, value?: unknown}[]} patch
 * @property {object | null} object
 * @property {string[]} diff Lines of YAML that start with `+`, `-` or a space.
 * @property {Fit[]} nodes
 */

/**
 * @typedef {object} Evaluation
 * @property {(Problem & {input: keyof Inputs})[]} problems
 * @property {(Problem & {input: keyof Inputs})[]} slips Mistakes that do not stop the evaluation.
 * @property {string[]} notes
 * @property {Record<string, number>} skipped How many objects of each kind were not judged.
 * @property {Result[]} results
 * @property {boolean} canReach Whether there are Namespaces and Nodes, so that `reach` has something to say.
 */

/**
 * What `podfence reach -o json` prints, as far as the page reads it.
 * @typedef {object} Reach
 * @property {{id: string, nodes: string[], description: string}[]} nodeGroups
 * @property {{name: string, reaches: {nodeGroups: string[], witness: object}[]}[]} namespaces
 * @property {{type: "intrusion" | "escape", namespace: string, fence: string, nodeGroups: string[], cause: string, fix: string, witness: object}[]} holes
 * @property {{namespace: string, with: string[]}[]} shared
 * @property {string[]} exempt
 * @property {string[]} assumptions
 * @property {{verdict: string, holes: number}} summary
 * @property {{columns: string[], rows: {namespaces: string[], cells: string[], holesByCause: number[][]}[]}} grid
 */

const wasm = new URL("bindings_bg.wasm", import.meta.url);
// Node cannot fetch a file.
const source = wasm.protocol === "file:" ? (await import("node:fs/promises")).readFile(wasm) : wasm;
await init({ module_or_path: source });

/**
 * @param {Record<string, unknown>} texts
 * @throws {TypeError} Unless each is a string, which the bindings take on trust.
 */
function requireText(texts) {
  for (const [name, text] of Object.entries(texts)) {
    if (typeof text !== "string") throw new TypeError(`${name} must be YAML or JSON text; pass an object through JSON.stringify`);
  }
}

/**
 * Says what the policy does to each object. Mistakes in the text come back as `problems`.
 * @param {Partial<Inputs>} inputs
 * @returns {Evaluation}
 */
export function evaluate({ settings = "", namespaces = "", manifest = "", nodes = "" }) {
  requireText({ settings, namespaces, manifest, nodes });
  return JSON.parse(bindings.evaluate(settings, namespaces, manifest, nodes));
}

/**
 * Says which Nodes any admissible Pod of each Namespace could get onto.
 * @param {Partial<Inputs>} inputs Of the manifest, only Namespaces, Nodes and the like are read.
 * @returns {{report: Reach | null, error: string | null}}
 */
export function reach({ settings = "", namespaces = "", manifest = "", nodes = "" }) {
  requireText({ settings, namespaces, manifest, nodes });
  return JSON.parse(bindings.reach(settings, namespaces, manifest, nodes));
}

/**
 * @param {object} object Such as a witness.
 * @returns {string}
 */
export function toYaml(object) {
  return bindings.toYaml(JSON.stringify(object));
}

/**
 * @param {string} settings
 * @returns {{valid: boolean, problem: Problem | null, warnings: string[]}}
 */
export function checkSettings(settings) {
  requireText({ settings });
  return JSON.parse(bindings.checkSettings(settings));
}
