import { element, find } from "./dom.js";

/** A plain text area with line numbers, and its mistakes beneath it. Tab leaves it, as anywhere else. */
export class Editor {
  /**
   * @param {string} id
   * @param {() => void} onInput
   */
  constructor(id, onInput) {
    this.area = find(`#${id}`, HTMLTextAreaElement);
    this.gutter = find(`#${id}-lines`, HTMLElement);
    this.problems = find(`#${id}-problems`, HTMLElement);
    this.area.addEventListener("input", onInput);
    this.area.addEventListener("scroll", () => (this.gutter.scrollTop = this.area.scrollTop));
  }

  /** @param {import("./podfence.js").Problem[]} problems */
  show(problems) {
    const lines = this.area.value.split("\n");
    const faulty = new Set(problems.map((problem) => problem.line));
    this.area.rows = Math.min(Math.max(lines.length, 4), 18);
    this.area.setAttribute("aria-invalid", String(problems.length > 0));

    const numbers = document.createDocumentFragment();
    lines.forEach((_, index) => numbers.append(element("div", faulty.has(index + 1) ? "faulty" : "", String(index + 1))));
    this.gutter.replaceChildren(numbers);
    this.gutter.scrollTop = this.area.scrollTop;

    const items = problems.slice(0, 20).map(({ line, message }) => {
      const jump = element("button", "", `Line ${line}`);
      jump.addEventListener("click", () => {
        const start = lines.slice(0, line - 1).reduce((sum, text) => sum + text.length + 1, 0);
        this.area.setSelectionRange(start, start + (lines[line - 1] ?? "").length);
        this.area.focus();
      });
      return element("li", "", jump, ` ${message}`);
    });
    this.problems.replaceChildren(...items);
  }
}
