// A field that is filled by pressing a combination of keys.

import {input} from "../../parts/fields.js";

/** @param {KeyboardEvent} event */
function capture(event) {
  const {ctrlKey, altKey, shiftKey, metaKey, code} = event;
  const held = Object.entries({Ctrl: ctrlKey, Alt: altKey, Shift: shiftKey, Win: metaKey})
    .filter(([, isDown]) => isDown)
    .map(([name]) => name);
  const isModifier = /^(Control|Alt|Shift|Meta|OS)|^$/.test(code);
  const standsAlone = /^(F\d+|Pause|PrintScreen)$/.test(code);
  // Other keys keep their usual work, so that one can move on, or type a combination that the browser keeps for itself.
  const isTyping = !ctrlKey && !altKey && !metaKey && !standsAlone;
  if (isModifier || isTyping) return;
  event.preventDefault();
  const field = /** @type {HTMLInputElement} */ (event.target);
  field.value = [...held, code.replace(/^(Key|Digit|Arrow)/, "")].join("+");
}

export const hotkeyField = () =>
  input("keys", "Keys", {
    required: true,
    placeholder: "Press the combination",
    hint: "Press it here, or type it like `Ctrl+Shift+F9`.",
    onkeydown: capture,
    // Windows reports this key only when it is let go.
    onkeyup: (/** @type {KeyboardEvent} */ event) => event.code === "PrintScreen" && capture(event),
  });
