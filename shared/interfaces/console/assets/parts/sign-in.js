// Exchanges a key for a session.

import {messageOf} from "../core/api.js";
import {h} from "../core/dom.js";
import {redraw} from "../core/live.js";
import {signIn} from "../core/session.js";
import {brand} from "./icons.js";
import {notice, prose} from "./layout.js";

let problem = "";

/** @param {() => void} onSignedIn */
export function signInForm(onSignedIn) {
  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    const key = new FormData(/** @type {HTMLFormElement} */ (event.target)).get("key");
    try {
      await signIn(String(key).trim());
      problem = "";
      onSignedIn();
    } catch (error) {
      problem = messageOf(error);
      redraw();
    }
  }
  const key = h("input", {
    name: "key",
    type: "password",
    required: true,
    autocomplete: "current-password",
    autofocus: true,
  });
  return h(
    "main.sign-in",
    {},
    brand(),
    h(
      "form.card",
      {onsubmit},
      h("h1", {}, "Sign in"),
      h("label.field", {}, h("span", {}, "Your key"), key),
      problem && notice("bad", problem),
      h("button.primary", {}, "Sign in"),
    ),
    h(
      "p.muted",
      {},
      prose("An admin can give you a key. With `tripline dev`, the owner's key is in `.tripline/client.json`."),
    ),
  );
}
