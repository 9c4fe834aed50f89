// Form fields. The form holds what is typed, so a redraw never touches it.

import {messageOf, parseJson} from "../core/api.js";
import {h} from "../core/dom.js";
import {prose} from "./layout.js";

/** @typedef {import("../core/dom.js").Props & {hint?: string}} Options A hint, and the control's attributes. */
/** @typedef {Record<string, string>} Values */

/** The attributes of a field for the name of a workflow or a trigger. */
export const NAME = {
  required: true,
  pattern: "[a-z0-9][a-z0-9_\\-]{0,63}",
  hint: "Lower-case letters, digits, `-` and `_`.",
};

/**
 * @param {string} tag
 * @param {string} name
 * @param {string} label
 * @param {Options} options
 * @param {import("../core/dom.js").Content} [children]
 */
function field(tag, name, label, {hint, ...props}, children) {
  const hintId = hint && `hint-${name}`;
  const control = h(
    tag,
    {name, autocomplete: "off", autocapitalize: "off", spellcheck: "false", "aria-describedby": hintId, ...props},
    children,
  );
  return h(
    "div.field",
    {key: `${name} ${label}`},
    h("label", {}, h("span", {}, label), control),
    hint && h("small", {id: hintId}, prose(hint)),
  );
}

/** @param {string} name @param {string} label @param {Options} options */
export const input = (name, label, options = {}) => field("input", name, label, options);

/** @param {string} name @param {string} label @param {Options} options */
export const password = (name, label, options = {}) =>
  input(name, label, {type: "password", autocomplete: "new-password", ...options});

/** @param {string} name @param {string} label @param {Options} options */
export const textarea = (name, label, options = {}) => field("textarea", name, label, {rows: 4, ...options});

/**
 * @param {string} name
 * @param {string} label
 * @param {(string | [value: string, label: string])[] | Record<string, string>} choices
 *   A list, or labels by value. Use a list if a value may be a number, since an object puts those first.
 * @param {Options} options
 */
export function select(name, label, choices, options = {}) {
  const list = Array.isArray(choices) ? choices : Object.entries(choices);
  const pairs = list.map((choice) => (typeof choice === "string" ? [choice, choice] : choice));
  const children = pairs.map(([value, text]) => h("option", {key: value, value}, text));
  return field("select", name, label, options, children);
}

/**
 * The choices among apps, sources and the like.
 * @param {{name: string, title: string}[]} all
 * @returns {[string, string][]}
 */
export const byTitle = (all) => all.map(({name, title}) => [name, title]);

/** @param {string} name @param {string} label @param {boolean} checked */
export const checkbox = (name, label, checked = false) =>
  h("label.check", {key: name}, h("input", {type: "checkbox", name, checked}), label);

/** @param {EventTarget | null} form @returns {Values} */
export const valuesOf = (form) =>
  Object.fromEntries(
    [...new FormData(/** @type {HTMLFormElement} */ (form))].map(([name, value]) => [name, String(value)]),
  );

/** @param {string | undefined} text @param {string} what Names the field in an error. */
export function readJson(text, what) {
  try {
    return parseJson(text?.trim() || "{}");
  } catch (error) {
    throw new Error(`${what} is not JSON: ${messageOf(error)}`, {cause: error});
  }
}

/** Splits what was typed with commas between. @param {string} text */
export const listOf = (text = "") =>
  text
    .split(",")
    .map((part) => part.trim())
    .filter(Boolean);
