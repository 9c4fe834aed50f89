// Asks what became of an id.

import {withQuery} from "../core/api.js";
import {h} from "../core/dom.js";
import {refresh} from "../core/live.js";
import {go} from "../core/routes.js";

/** @param {string} id */
export function whyForm(id = "") {
  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    const asked = String(new FormData(/** @type {HTMLFormElement} */ (event.target)).get("id")).trim();
    if (asked === id) void refresh();
    else go(withQuery("#/why", {id: asked}));
  }
  const field = h("input", {
    name: "id",
    type: "search",
    value: id,
    required: true,
    "aria-label": "An id, or text from the event",
    placeholder: "An id, such as A-17",
  });
  return h("form.why", {role: "search", onsubmit}, field, h("button.primary", {}, "Why didn't it run?"));
}
