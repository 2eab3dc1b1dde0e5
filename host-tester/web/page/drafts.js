// Each history entry has a draft in the tab's storage, so that a reload, the Back button and the menu find its text.

import { areSame } from "./inputs.js";

/** @typedef {import("./podfence.js").Inputs} Inputs */

/** @param {number} number */
const keyOf = (number) => `podfence draft ${number}`;

/** The oldest first. They outlast a storage that is full or forbidden, until a reload. */
export const drafts = stored();
/** @type {Set<number>} */
const unsaved = new Set();

// While the browser kept this page for Back, another in the same tab may have added drafts.
addEventListener("pageshow", () => stored().forEach((draft, number) => unsaved.has(number) || (drafts[number] = draft)));

/** @returns {Inputs[]} */
function stored() {
  const found = [];
  try {
    for (let text; (text = sessionStorage.getItem(keyOf(found.length))); ) found.push(JSON.parse(text));
  } catch {
    // `keep` tells the user.
  }
  return found;
}

/** @returns {Inputs | undefined} */
export function kept() {
  return drafts[history.state?.draft];
}

/**
 * @param {Inputs} inputs
 * @returns {{draft: number}} The state of a history entry for this text.
 */
function stateFor(inputs) {
  const known = drafts.findIndex((draft) => areSame(draft, inputs));
  return { draft: known < 0 ? drafts.length : known };
}

/**
 * Makes this the text of the current history entry.
 * @param {Inputs} inputs
 * @returns {boolean} False if a reload would lose any draft.
 */
export function keep(inputs) {
  if (!kept()) history.replaceState(stateFor(inputs), "", location.pathname + location.search);
  drafts[history.state.draft] = inputs;
  unsaved.add(history.state.draft);
  try {
    for (const number of unsaved) {
      sessionStorage.setItem(keyOf(number), JSON.stringify(drafts[number]));
      unsaved.delete(number);
    }
  } catch {
    // They are tried again with the next change.
  }
  return unsaved.size === 0;
}

/**
 * Starts a new history entry, and leaves the current draft as it is.
 * @param {Inputs} inputs
 * @returns {boolean} As for `keep`.
 */
export function moveOnTo(inputs) {
  history.pushState(null, "", location.pathname + location.search);
  return keep(inputs);
}
