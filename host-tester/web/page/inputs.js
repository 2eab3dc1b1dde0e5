// The four texts.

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
 * @param {Inputs} one
 * @param {Inputs} other
 * @returns {boolean}
 */
export function areSame(one, other) {
  return NAMES.every((name) => one[name] === other[name]);
}
