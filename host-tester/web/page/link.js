// Links that hold the four texts, and what to know before sharing one.

import { NAMES, inputsFrom } from "./inputs.js";

/** @typedef {import("./podfence.js").Inputs} Inputs */

/** Chats and issue trackers refuse or cut messages at a few times this length. */
const LONGEST_LINK = 16_000;

/**
 * Browsers never send the fragment to a server. Its first and last keys show whether it arrived whole.
 * @param {Inputs} inputs
 * @returns {string}
 */
export function linkTo(inputs) {
  return `${location.href.split("#")[0]}#${new URLSearchParams({ v: "2", ...inputs, end: "1" })}`;
}

/**
 * A link without `v` ends with `nodes`. A fragment with none of these keys is an ordinary anchor.
 * @returns {{inputs: Inputs, isWhole: boolean} | null}
 */
export function readLink() {
  const link = new URLSearchParams(location.hash.slice(1));
  if (!link.has("v") && !NAMES.some((name) => location.hash.includes(`${name}=`))) return null;
  return { inputs: inputsFrom((name) => link.get(name) ?? ""), isWhole: link.has(link.has("v") ? "end" : "nodes") };
}

/**
 * @param {Inputs} inputs
 * @returns {string[]}
 */
export function reasonsNotToShare(inputs) {
  const { length } = linkTo(inputs);
  const secret = "The text seems to hold a Secret or a password, and anyone with the link could read it.";
  const long = `The link is too long to share: it has ${length.toLocaleString("en")} characters, and chats, mail and browsers may cut it. Send the files instead.`;
  return [...(NAMES.some((name) => seemsSecret(inputs[name])) ? [secret] : []), ...(length > LONGEST_LINK ? [long] : [])];
}

/** A Secret, a private key, and a password in a URL. */
const SECRETS = /\bkind["']?\s*:\s*["']?Secret\b|PRIVATE KEY-----|:\/\/[^\s/:@]*:(?!\$)[^\s/@]+@/;
const NAME = /(?<![\w.-])(?<name>[\w.-]+)["']?/.source;
const VALUE = /(?<value>["'][^"'\n]+|[^\s"',{}[\]#][^\s"',}\]]*)/.source;
const BETWEEN = /["',\s]+(?:#.*\s+)?/.source;
const ASSIGNMENTS = [
  // password: x, and --password=x
  `${NAME}[ \\t]*[:=](?=[ \\t]*${VALUE})`,
  // --password x, also as two items of a list
  `(?=--)${NAME}(?=[,\\s]+(?:- +)?(?!["']?-)${VALUE})`,
  // An environment variable, in either order
  `\\bname["']?: *["']?${NAME}${BETWEEN}value["']?: *${VALUE}`,
  `\\bvalue["']?: *${VALUE}${BETWEEN}name["']?: *["']?${NAME}`,
].map((form) => new RegExp(form, "g"));
const SECRET_WORDS = /(password|passwd|passphrase|\b(db)?pass|\bpwd|secret|token|credentials?|(api|access|private|encryption) ?key)\b/;
/** These say where a secret is, or something about it. */
const POINTERS = /\b(name|ref|file|path|dir|url|seconds|ttl)$/;
const HARMLESS_VALUES = /^["']?(true|false|null|~|\$[({].*|[,}\s].*)$/i;

/**
 * @param {string} text
 * @returns {boolean}
 */
function seemsSecret(text) {
  /** @type {(match: RegExpMatchArray) => boolean} */
  const isSecret = ({ groups: { name = "", value = "" } = {} }) => {
    const words = name.replace(/([a-z])([A-Z])/g, "$1 $2").replace(/[_.\d-]/g, " ").toLowerCase();
    return SECRET_WORDS.test(words) && !POINTERS.test(words) && !HARMLESS_VALUES.test(value);
  };
  return SECRETS.test(text) || ASSIGNMENTS.some((form) => [...text.matchAll(form)].some(isSecret));
}
