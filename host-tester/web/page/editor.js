// `make web` bundles this file with CodeMirror, so that the page loads nothing from another site.

import { defaultKeymap, history, historyKeymap, isolateHistory, undoDepth } from "@codemirror/commands";
import { yaml } from "@codemirror/lang-yaml";
import { HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import { lintGutter, setDiagnostics } from "@codemirror/lint";
import { Transaction } from "@codemirror/state";
import { EditorView, keymap, lineNumbers } from "@codemirror/view";
import { tags } from "@lezer/highlight";

import { button, element, find } from "./dom.js";

/** @typedef {import("./podfence.js").Problem} Problem */

const LISTED = 20;
const colours = HighlightStyle.define([
  { tag: tags.propertyName, color: "var(--accent)" },
  { tag: tags.string, color: "var(--good)" },
  { tag: [tags.comment, tags.meta], color: "var(--faint)" },
]);

/** A YAML editor, with its mistakes marked and listed beneath it. Tab leaves it, as anywhere else. */
export class Editor {
  #depthOfLoad = 0;
  #hasLoaded = false;

  /**
   * @param {string} id
   * @param {(undoesLoad: boolean) => void} onInput Called for the user's edits only.
   */
  constructor(id, onInput) {
    this.problems = find(`#${id}-problems`, HTMLElement);
    this.view = new EditorView({
      parent: find(`#${id}`, HTMLElement),
      extensions: [
        lineNumbers(),
        lintGutter(),
        history(),
        keymap.of([...defaultKeymap, ...historyKeymap]),
        yaml(),
        syntaxHighlighting(colours),
        EditorView.contentAttributes.of({ "aria-labelledby": `${id}-label`, "aria-describedby": `${id}-problems` }),
        EditorView.updateListener.of(({ transactions, state }) => {
          if (!transactions.some((change) => change.docChanged && !change.isUserEvent("load"))) return;
          const undoesLoad = undoDepth(state) < this.#depthOfLoad;
          if (undoesLoad) this.#depthOfLoad = undoDepth(state);
          onInput(undoesLoad);
        }),
      ],
    });
  }

  /** @returns {string} */
  get text() {
    return this.view.state.doc.toString();
  }

  /**
   * Undo brings the earlier text back, if there was any.
   * @param {string} insert
   */
  set text(insert) {
    const changes = { from: 0, to: this.view.state.doc.length, insert };
    const annotations = [isolateHistory.of("full"), Transaction.addToHistory.of(this.#hasLoaded)];
    this.view.dispatch({ changes, selection: { anchor: 0 }, userEvent: "load", annotations });
    this.#hasLoaded = true;
    this.#depthOfLoad = undoDepth(this.view.state);
    this.view.scrollDOM.scrollTop = 0;
  }

  /**
   * @param {Problem[]} problems
   * @param {Problem[]} warnings Those that do not stop the evaluation.
   * @returns {void}
   */
  show(problems, warnings) {
    const all = [...problems, ...warnings].slice(0, LISTED);
    /** @type {import("@codemirror/lint").Diagnostic[]} */
    const marks = all.map((problem) => {
      const { from, to } = this.#lineAt(problem.line);
      return { from, to, severity: problems.includes(problem) ? "error" : "warning", message: problem.message };
    });
    this.view.dispatch(setDiagnostics(this.view.state, marks));
    const items = all.map(({ line, message }) => element("li", "", button(`Line ${line}`, () => this.#select(line)), ` ${message}`));
    this.problems.replaceChildren(...items);
  }

  /**
   * @param {number} number
   * @returns {{from: number, to: number}}
   */
  #lineAt(number) {
    const { doc } = this.view.state;
    return doc.line(Math.max(1, Math.min(number, doc.lines)));
  }

  /**
   * @param {number} number
   * @returns {void}
   */
  #select(number) {
    const { from, to } = this.#lineAt(number);
    this.view.dispatch({ selection: { anchor: from, head: to }, effects: EditorView.scrollIntoView(from, { y: "center" }) });
    this.view.focus();
  }
}
