// Where the editors' text is kept: in the tab for each history entry, and in a link only on request.

/** @typedef {import("./podfence.js").Inputs} Inputs */

/** @type {(keyof Inputs)[]} */
export const NAMES = ["settings", "namespaces", "manifest", "nodes"];

/**
 * @param {(name: keyof Inputs) => string} textOf
 * @returns {Inputs}
 */
export function inputsFrom(textOf) {
  return { settings: textOf("settings"), namespaces: textOf("namespaces"), manifest: textOf("manifest"), nodes: textOf("nodes") };
}

/**
 * Browsers never send the fragment to a server. Its first and last keys show whether it arrived whole.
 * @param {Inputs} inputs
 * @returns {string}
 */
export function linkTo(inputs) {
  return new URL(`#${new URLSearchParams({ v: "2", ...inputs, end: "1" })}`, location.href).href;
}

/**
 * A link without `v` ends with `nodes`.
 * @returns {{inputs: Inputs, isWhole: boolean} | null}
 */
export function readLink() {
  const link = new URLSearchParams(location.hash.slice(1));
  if (link.size === 0) return null;
  return { inputs: inputsFrom((name) => link.get(name) ?? ""), isWhole: link.has(link.has("v") ? "end" : "nodes") };
}

/**
 * Keeps the text for this history entry, so that a reload and the Back button find it.
 * @param {Inputs} inputs
 * @returns {boolean} False if the browser has no room for it, or forbids that.
 */
export function keep(inputs) {
  if (!history.state?.draft) history.replaceState({ draft: `draft ${Math.random()}` }, "", location.pathname + location.search);
  try {
    sessionStorage.setItem(history.state.draft, JSON.stringify(inputs));
    return true;
  } catch {
    return false;
  }
}

/** @returns {Inputs | null} */
export function kept() {
  try {
    return JSON.parse(sessionStorage.getItem(history.state?.draft) ?? "null");
  } catch {
    return null;
  }
}

/**
 * @param {Inputs} inputs
 * @returns {boolean}
 */
export function seemsSecret(inputs) {
  const signs = /\bkind"?\s*:\s*["']?Secret|PRIVATE KEY-----|(password|token|secret|api_?key)["']?\s*(:[ "']*[^\s{]|,?\s*"?value"?\s*:)/i;
  return NAMES.some((name) => signs.test(inputs[name]));
}
