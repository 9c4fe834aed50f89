// The blocks that pages are made of.

import {h} from "../core/dom.js";
import {withLocalTimes} from "../core/format.js";
import {icon} from "./icons.js";

/** @typedef {import("../core/dom.js").Content} Content */
/** @typedef {"good" | "bad" | "warn" | "busy" | "idle"} Tone */

/**
 * Shows a sentence's `quoted` parts as code, and its times in the viewer's zone.
 * @param {string} text
 * @returns {Content}
 */
export const prose = (text) =>
  text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", {}, part) : withLocalTimes(part)));

/** @param {string} href An address within the console. @param {Content[]} label */
export const link = (href, ...label) => h("a", {href}, label);

/** Side by side. @param {Content[]} parts */
export const row = (...parts) => h("div.row", {}, parts);

/** For a table's cell that holds a sentence or an address. @param {Content} content */
export const wide = (content) => h("div.wide", {}, content);

/** A main card, with a column of others beside it. @param {Content} main @param {Content[]} side */
export const split = (main, ...side) => h("div.split", {}, main, h("div.stack", {}, side));

/** @param {Content} title @param {{about?: Content, above?: Content, mark?: Content, actions?: Content}} parts */
export const heading = (title, {about, above, mark, actions} = {}) =>
  h(
    "header.heading",
    {},
    h("div", {}, above && h("p.above", {}, above), row(h("h1", {}, title), mark), about && h("p.muted", {}, about)),
    row(actions),
  );

/** @param {string} title @param {Content} body @param {Content} [actions] */
export const card = (title, body, actions) =>
  h("section.card", {"aria-label": title || null}, title && h("header", {}, h("h2", {}, title), row(actions)), body);

/** @param {Content[]} body */
export const padded = (...body) => h("div.padded", {}, body);

/** @param {string} drawing @param {string} title @param {string} advice @param {Content} [action] */
export const empty = (drawing, title, advice, action) =>
  h("div.empty", {}, h("span.tile", {}, icon(drawing)), h("strong", {}, title), h("p", {}, prose(advice)), action);

/** @param {Tone} tone @param {string} text @param {Content} [action] */
export const notice = (tone, text, action) =>
  h(
    "div.notice",
    {"data-tone": tone, role: tone === "bad" ? "alert" : null},
    icon(tone),
    h("p", {}, prose(text)),
    action,
  );

/** An item of a list, behind the mark of its tone. @param {{tone: string, key?: string, depth?: number}} of @param {Content[]} body */
export const entry = ({tone, key, depth = 0}, ...body) =>
  h("li", {key, "data-tone": tone, "--depth": depth}, icon(tone), body);

/** An entry of a timeline. @param {{tone: string, key?: string, depth?: number}} of @param {Content[]} lines */
export const milestone = (of, ...lines) => entry(of, h("div", {}, lines));

/** Labelled values; an empty one is left out. @param {Record<string, Content>} values */
export const facts = (values) =>
  h(
    "dl.facts",
    {},
    Object.entries(values).map(([name, value]) => value && h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );

/** A value with a quieter line beneath it. @param {Content} main @param {Content} beneath */
export const stacked = (main, beneath) => h("div.stacked", {}, h("div", {}, main), beneath && h("small", {}, beneath));

/**
 * On a phone each row becomes a block of labelled values. A column named `Actions` has no visible heading.
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => string | number | undefined} keyOf
 * @param {Record<string, (row: Row) => Content>} columns
 * @returns {Content} Null if there are no rows.
 */
export function table(rows, keyOf, columns) {
  if (!rows.length) return null;
  const heads = Object.keys(columns).map((name) => h("th", {scope: "col", "data-label": name}, h("span", {}, name)));
  /** @param {Row} item */
  const cells = (item) => Object.entries(columns).map(([name, cell]) => h("td", {"data-label": name}, cell(item)));
  const body = rows.map((item) => h("tr", {key: keyOf(item)}, cells(item)));
  return h("div.table", {}, h("table", {}, h("thead", {}, h("tr", {}, heads)), h("tbody", {}, body)));
}
