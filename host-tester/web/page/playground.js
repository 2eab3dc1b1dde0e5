import { element, find } from "./dom.js";
import { Editor } from "./editor.js";
import { evaluate, reach } from "./podfence.js";
import { renderReach } from "./reach.js";
import { renderEvaluation, summarise } from "./results.js";
import { NAMES, inputsFrom, keep, kept, linkTo, readLink, seemsSecret } from "./storage.js";

/** @typedef {import("./podfence.js").Inputs} Inputs */

/** @type {{id: string, name: string, summary: string, inputs: Inputs}[]} */
const recipes = await (await fetch("recipes.json")).json();
const menu = find("#recipes", HTMLSelectElement);
const results = find("#results", HTMLElement);
const editors = new Map(NAMES.map((name) => [name, new Editor(name, afterTyping)]));

/** @type {ReturnType<typeof setTimeout> | undefined} */
let pause;
/**
 * The last text that was no recipe.
 * @type {Inputs | undefined}
 */
let own;

/** @returns {Inputs} */
function typed() {
  return inputsFrom((name) => editors.get(name)?.text ?? "");
}

/**
 * @param {...(Node | string)} content None takes the notice away.
 * @returns {void}
 */
function notify(...content) {
  find("#notice", HTMLElement).replaceChildren(...content);
}

/** @returns {void} */
function afterTyping() {
  if (keep(typed())) notify();
  else notify("Your browser cannot keep this text, so a reload would lose it.");
  clearTimeout(pause);
  pause = setTimeout(update, 150);
}

/** @returns {void} */
function update() {
  const inputs = typed();
  const evaluation = evaluate(inputs);
  for (const [name, editor] of editors) {
    editor.show(evaluation.problems.filter((it) => it.input === name), evaluation.slips.filter((it) => it.input === name));
  }
  const recipe = recipes.find((recipe) => NAMES.every((name) => recipe.inputs[name] === inputs[name]));
  if (!recipe) own = inputs;
  menu.value = recipe?.id ?? "";
  find("#recipes option", HTMLOptionElement).disabled = !own;
  if (recipe) find("#summary", HTMLElement).textContent = recipe.summary;
  find("#status", HTMLElement).textContent = `Result: ${summarise(evaluation)}`;
  find("#next", HTMLElement).hidden = evaluation.problems.some((problem) => problem.input === "settings");
  results.replaceChildren(...renderEvaluation(evaluation));
  const canAsk = evaluation.problems.every((it) => it.input === "manifest") && inputs.namespaces.trim() && inputs.nodes.trim();
  find("#reach", HTMLElement).replaceChildren(...(canAsk ? renderReach(reach(inputs)) : []));
}

/**
 * @param {Inputs} inputs
 * @returns {void}
 */
function load(inputs) {
  for (const [name, editor] of editors) editor.text = inputs[name];
  find("#summary", HTMLElement).textContent = "";
  notify();
  update();
}

/** @returns {void} */
function restore() {
  const link = readLink();
  load(link?.inputs ?? kept() ?? recipes[0]?.inputs ?? typed());
  if (link && !link.isWhole) notify("This link was cut short. The editors show what arrived, so the result may be wrong.");
}

/**
 * @param {string} text
 * @param {string} what
 * @returns {Promise<void>}
 */
async function copy(text, what) {
  try {
    await navigator.clipboard.writeText(text);
    notify(`Copied the ${what}.`);
  } catch {
    const field = element("textarea", "", text);
    notify(`Your browser does not let the page copy. Here is the ${what}:`, field);
    field.select();
  }
}

menu.append(...recipes.map((recipe) => new Option(recipe.name, recipe.id)));
menu.addEventListener("change", () => {
  const [chosen, earlier] = [menu.value, own];
  // Whatever was typed a moment ago counts as the user's own too.
  update();
  const inputs = recipes.find((recipe) => recipe.id === chosen)?.inputs ?? earlier ?? typed();
  history.pushState(null, "", location.pathname + location.search);
  load(inputs);
  keep(inputs);
});
find("#share", HTMLButtonElement).addEventListener("click", () => {
  const share = () => copy(linkTo(typed()), "link");
  if (!seemsSecret(typed())) return share();
  const anyway = element("button", "", "Copy it anyway");
  anyway.addEventListener("click", share);
  notify("The text seems to hold a Secret or a password, and anyone with the link could read it. ", anyway);
});
find("#copy", HTMLButtonElement).addEventListener("click", () => copy(typed().settings, "text of the settings"));
find("#download", HTMLButtonElement).addEventListener("click", () => {
  const href = `data:application/yaml,${encodeURIComponent(typed().settings)}`;
  Object.assign(element("a", ""), { href, download: "settings.yaml" }).click();
});
find("#jump", HTMLButtonElement).addEventListener("click", () => {
  results.focus();
  results.scrollIntoView();
});
addEventListener("popstate", restore);
restore();
