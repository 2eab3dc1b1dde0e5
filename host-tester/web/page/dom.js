/**
 * Children that are strings become text, never markup.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, className, ...children) {
  const created = document.createElement(tag);
  if (className) created.className = className;
  created.append(...children);
  return created;
}

/**
 * @template {Element} Found
 * @param {string} selector
 * @param {new () => Found} type
 * @returns {Found}
 */
export function find(selector, type) {
  const found = document.querySelector(selector);
  if (!(found instanceof type)) throw new Error(`the page has no ${selector}`);
  return found;
}

/**
 * @param {string} label
 * @param {() => void} onClick
 * @returns {HTMLButtonElement}
 */
export function button(label, onClick) {
  const created = element("button", "", label);
  created.addEventListener("click", onClick);
  return created;
}

/**
 * @param {string[]} names
 * @returns {string}
 */
export function someOf(names) {
  return names.length > 2 ? `${names[0]} and ${names.length - 1} more` : names.join(", ");
}

/**
 * A table's heading for some Nodes or namespaces.
 * @param {string[]} names
 * @returns {HTMLTableCellElement}
 */
export function headingFor(names) {
  const heading = element("th", "", someOf(names));
  heading.title = names.join(", ");
  return heading;
}
