import { element, find } from "./dom.js";
import { Editor } from "./editor.js";
import { evaluate } from "./podfence.js";
import { renderResult, verdictOf } from "./results.js";

/** @typedef {import("./podfence.js").Inputs} Inputs */

/** @type {(keyof Inputs)[]} */
const NAMES = ["settings", "namespaces", "manifest", "nodes"];

/** @type {{id: string, name: string, inputs: Inputs}[]} */
const recipes = await (await fetch("recipes.json")).json();
const menu = find("#recipes", HTMLSelectElement);
const status = find("#status", HTMLElement);
const share = find("#share", HTMLButtonElement);
const editors = NAMES.map((name) => ({ name, editor: new Editor(name, afterTyping) }));

/** @type {ReturnType<typeof setTimeout> | undefined} */
let pause;

/** @returns {void} */
function afterTyping() {
  clearTimeout(pause);
  pause = setTimeout(() => {
    update();
    remember();
  }, 150);
}

/** @returns {Record<string, string>} */
function typed() {
  return Object.fromEntries(editors.map(({ name, editor }) => [name, editor.area.value]));
}

/** @returns {void} */
function update() {
  const inputs = typed();
  const { problems, notes, results } = evaluate(inputs);
  for (const { name, editor } of editors) editor.show(problems.filter((problem) => problem.input === name));
  menu.value = recipes.find((recipe) => NAMES.every((name) => recipe.inputs[name] === inputs[name]))?.id ?? "";
  share.textContent = "Copy link";

  const verdicts = results.map(verdictOf);
  const counts = [...new Set(verdicts)].map((verdict) => `${verdicts.filter((other) => other === verdict).length} ${verdict}`);
  const faulty = [...new Set(problems.map((problem) => problem.input))].map((input) => `there is a mistake in the ${input}`);
  status.textContent = `Result: ${[...counts, ...faulty].join(", ") || "the manifest holds no Pod or workload"}`;
  find("#results", HTMLElement).replaceChildren(...notes.map((note) => element("p", "warning", note)), ...results.map(renderResult));
}

/**
 * Browsers never send the fragment to a server.
 * @returns {void}
 */
function remember() {
  history.replaceState(null, "", `#${new URLSearchParams(typed())}`);
}

/**
 * @param {(name: keyof Inputs) => string | null | undefined} textOf
 * @returns {void}
 */
function load(textOf) {
  for (const { name, editor } of editors) editor.area.value = textOf(name) ?? "";
  update();
}

/** @returns {void} */
function restore() {
  const shared = new URLSearchParams(location.hash.slice(1));
  load((name) => (shared.has("manifest") ? shared.get(name) : recipes[0]?.inputs[name]));
}

menu.append(...recipes.map((recipe) => new Option(recipe.name, recipe.id)));
menu.addEventListener("change", () => {
  const chosen = recipes.find((recipe) => recipe.id === menu.value);
  load((name) => chosen?.inputs[name]);
  remember();
});
share.addEventListener("click", async () => {
  remember();
  try {
    await navigator.clipboard.writeText(location.href);
    share.textContent = "Copied";
  } catch {
    share.textContent = "Copy it from the address bar";
  }
});
addEventListener("hashchange", restore);
restore();
