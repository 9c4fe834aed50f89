// Controls that call the API, and the messages that say how it went.

import {messageOf} from "../core/api.js";
import {draw, h} from "../core/dom.js";
import {refresh} from "../core/live.js";
import {notice} from "./layout.js";

/** @typedef {() => unknown} Action It may resolve to a sentence, which is then shown. */

const TOAST_MS = {good: 4000, bad: 20_000};
/** @type {ReturnType<typeof setTimeout> | undefined} */
let toastTimer;

/** @param {"good" | "bad"} tone @param {string} text */
export function toast(tone, text) {
  const area = /** @type {HTMLElement} */ (document.getElementById("toasts"));
  const dismiss = () => draw(area, []);
  draw(area, notice(tone, text, h("button.bare", {onclick: dismiss, "aria-label": "Dismiss"}, "×")));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(dismiss, TOAST_MS[tone]);
}

/** @param {Action} action */
export async function attempt(action) {
  try {
    const outcome = await action();
    if (typeof outcome === "string" && outcome) toast("good", outcome);
  } catch (error) {
    toast("bad", messageOf(error));
  }
  await refresh();
}

/**
 * Attempts the action, unless its control is still busy with the last. Disabling the control would drop the focus.
 * @param {HTMLElement} control
 * @param {Action} action
 */
export async function attemptOnce(control, action) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  await attempt(action);
  control.ariaBusy = null;
}

/** @param {Action} action @returns {(event: Event) => unknown} A listener for its control. */
const once = (action) => (event) => attemptOnce(/** @type {HTMLElement} */ (event.currentTarget), action);

/** @param {import("../core/dom.js").Content} label @param {Action} action @param {"" | ".primary" | ".danger"} style */
export const button = (label, action, style = "") =>
  h(`button${style}`, {type: "button", onclick: once(action)}, label);

/** @param {string} label @param {boolean} isOn @param {Action | false} action False disables it. */
export const toggle = (label, isOn, action) =>
  h("button.switch", {
    role: "switch",
    "aria-label": label,
    "aria-checked": isOn,
    disabled: !action,
    onclick: action && once(action),
  });

/** Browsers offer the clipboard only over HTTPS and on localhost. @param {string} text */
export const copyable = (text) =>
  h(
    "div.copyable",
    {},
    h("code", {}, text),
    isSecureContext && button("Copy", () => navigator.clipboard.writeText(text).then(() => "Copied.")),
  );

/** Turns the answer to a test or a check into a message or an error. @param {Api.Checked} checked */
export function verdict({status, message}) {
  if (status === "failed") throw new Error(message);
  return message;
}
