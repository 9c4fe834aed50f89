// How states, times, JSON and references to other pages look.

import {path} from "../core/api.js";
import {h} from "../core/dom.js";
import {clip, fromNow, moment, number, words, zoned} from "../core/format.js";
import {link} from "./layout.js";

/** @type {[import("./layout.js").Tone, string[]][]} */
const TONES = [
  ["good", ["started", "resumed", "succeeded", "ended", "listening", "ready", "live", "idle", "ok", "passed"]],
  ["bad", ["failed", "dead", "error", "stopped", "suspended", "broken", "down", "too_large", "limit_reached"]],
  ["warn", ["paused", "held", "dropped", "no_listener", "unauthorized", "offline", "problem", "warn"]],
  ["busy", ["queued", "running", "waiting", "collected", "busy", "accepted", "returning", "limited"]],
];

/** @param {string} state */
export const toneOf = (state) => TONES.find(([, states]) => states.includes(state))?.[0] ?? "idle";

/** @param {string} state @param {string} label */
export const badge = (state, label = words(state)) => h("span.badge", {"data-tone": toneOf(state)}, label);

/** @param {string | null | undefined} time */
export const ago = (time) => time && h("time", {datetime: time, title: zoned(time)}, fromNow(time));

/** @param {string | null | undefined} time */
export const at = (time) => time && h("time", {datetime: time, title: zoned(time)}, moment(time));

/** @param {unknown} value */
export const json = (value) => h("pre", {tabindex: 0}, JSON.stringify(value, null, 2));

/** @param {unknown} value @param {number} length */
export const preview = (value, length = 120) => h("code.preview", {}, clip(JSON.stringify(value) ?? "", length));

/** Enough of an id to tell it from its neighbours. @param {string} id */
export const shortId = (id) => id.replace(/_.+(.{8})$/, "_…$1");

/** @param {string} id @param {import("../core/dom.js").Content} label */
export const runLink = (id, label = shortId(id)) => link(path`#/runs/${id}`, label);

/** @param {string} id @param {import("../core/dom.js").Content} label */
export const eventLink = (id, label = shortId(id)) => link(path`#/events/${id}`, label);

/** @param {string} name */
export const workflowLink = (name) => link(path`#/workflows/${name}`, name);

/**
 * @param {string} label @param {number} value @param {string} note
 * @param {import("../core/dom.js").Content[]} beneath
 */
export function figure(label, value, note, ...beneath) {
  const amount = h("p", {}, h("strong", {}, number(value)), h("small", {}, ` ${note}`));
  return h("div.figure", {}, h("span", {}, label), amount, beneath);
}

/** @param {string} label @param {number} used @param {number | null | undefined} cap */
export function meter(label, used, cap) {
  const isCapped = typeof cap === "number";
  const share = isCapped ? (used >= cap ? 1 : used / cap) : 0;
  const tone = share === 1 ? "bad" : share >= 0.8 ? "warn" : "busy";
  const bar = isCapped && h("div.meter", {"data-tone": tone, "--share": share});
  return figure(label, used, isCapped ? `of ${number(cap)}` : "with no limit", bar);
}
