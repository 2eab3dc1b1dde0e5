// Apart from the page, so that it can say so if any part of that fails to load.

import { find } from "./dom.js";

import("./playground.js").catch((/** @type {Error} */ error) => {
  find("#status", HTMLElement).textContent = `The playground could not start. Reload the page to try again. ${error.message}`;
});
