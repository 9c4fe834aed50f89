// Modal forms. One that is refused stays open, with the reason and all that was typed.

import {messageOf} from "../core/api.js";
import {draw, h} from "../core/dom.js";
import {refresh} from "../core/live.js";
import {copyable, toast} from "./actions.js";
import {valuesOf} from "./fields.js";
import {notice, prose, row} from "./layout.js";

/** @typedef {import("../core/dom.js").Content} Content */
/** @typedef {import("./fields.js").Values} Values */
/**
 * @typedef {object} Form
 * @property {string} title
 * @property {(values: Values) => Content} body Called again whenever a field changes.
 * @property {string} [verb] The label of the button that submits it. Without one it can only be closed.
 * @property {(values: Values) => unknown} [submit] It may resolve to a sentence, which is then shown.
 * @property {boolean} [danger]
 */

/** @param {Form} form */
export function openDialog({title, body, verb, submit, danger}) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  /** @type {Values} */
  let values = {};
  let problem = "";
  let isBusy = false;

  /** @param {Event} event */
  function oninput(event) {
    // Twice, because a choice may bring new fields whose first values decide on others.
    for (let pass = 0; pass < 2; pass++) {
      values = valuesOf(event.currentTarget);
      paint();
    }
  }

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    paint();
    try {
      const outcome = await submit?.(valuesOf(event.target));
      dialog.close();
      if (typeof outcome === "string" && outcome) toast("good", outcome);
      void refresh();
    } catch (error) {
      problem = messageOf(error);
      if (!dialog.open) toast("bad", problem);
    }
    isBusy = false;
    paint();
  }

  function paint() {
    const close = h("button", {type: "button", onclick: () => dialog.close()}, verb ? "Cancel" : "Done");
    const confirm = verb && h(danger ? "button.danger" : "button.primary", {"aria-busy": isBusy}, verb);
    const foot = h("footer", {}, problem && notice("bad", problem), row(close, confirm));
    draw(dialog, h("form", {oninput, onsubmit}, h("h2", {}, title), h("div.fields", {}, body(values)), foot));
  }

  dialog.ariaLabel = title;
  dialog.addEventListener("close", () => dialog.remove());
  paint();
  dialog.showModal();
}

/** @param {string} text */
export const paragraph = (text) => h("p", {}, prose(text));

/**
 * Asks before what cannot be undone.
 * @param {string} title
 * @param {string} consequence
 * @param {string} verb
 * @param {() => unknown} submit
 */
export const confirmFirst = (title, consequence, verb, submit) =>
  openDialog({title, body: () => paragraph(consequence), verb, submit, danger: true});

export const shownOnce = () => notice("warn", "Copy it now. It is stored hashed, and cannot be shown again.");

/** Shows a new key or token. @param {string} title @param {string} value @param {string} advice */
export const reveal = (title, value, advice) =>
  openDialog({title, body: () => [copyable(value), shownOnce(), paragraph(advice)]});
