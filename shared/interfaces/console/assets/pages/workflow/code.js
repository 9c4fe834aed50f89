// A plain text area, laid over a coloured copy of its text that also carries the remarks.

import {h} from "../../core/dom.js";

/** @typedef {import("./draft.js").Remark} Remark */

const TOKENS = /(\{\{.*?\}\})|((?<!\S)#.*)|((?<![\w"'./-])[\w-]+(?=:(?:\s|$)))/;
const TOKEN_STYLES = ["", "span.template", "span.comment", "span.key"];
/** Longer lines are left plain, so that typing stays quick. */
const LONGEST_COLOURED = 500;

/** @param {string} line */
function coloured(line) {
  if (line.length > LONGEST_COLOURED) return line;
  return line.split(TOKENS).flatMap((part, index) => {
    const style = TOKEN_STYLES[index % TOKEN_STYLES.length];
    return part ? [style ? h(style, {}, part) : part] : [];
  });
}

/** @param {KeyboardEvent} event */
function keepIndent(event) {
  const area = /** @type {HTMLTextAreaElement} */ (event.target);
  if (event.key !== "Enter" || event.isComposing || area.readOnly) return;
  const line = area.value.slice(0, area.selectionStart).split("\n").at(-1) ?? "";
  const indent = (/^ *(?:- )?/.exec(line)?.[0] ?? "").replace("-", " ") + (line.endsWith(":") ? "  " : "");
  // No other way to insert text keeps the undo history.
  if (document.execCommand("insertText", false, `\n${indent}`)) event.preventDefault();
}

/** Puts the caret where a remark points. @param {Remark} remark */
export function goTo({line = 1, column = 1}) {
  const area = /** @type {HTMLTextAreaElement} */ (document.querySelector(".code textarea"));
  const lines = area.value.split("\n");
  const before = [...lines.slice(0, line - 1), [...(lines[line - 1] ?? "")].slice(0, column - 1).join("")].join("\n");
  area.focus({preventScroll: true});
  area.setSelectionRange(before.length, before.length);
  document.querySelectorAll(".code .line")[line - 1]?.scrollIntoView({block: "nearest", inline: "start"});
}

/**
 * @param {string} text
 * @param {Remark[]} remarks
 * @param {((text: string) => void) | false} onEdit False makes it read-only.
 */
export function code(text, remarks, onEdit) {
  const lines = text.split("\n").map((line, index) => {
    const remark = remarks.find((it) => it.line === index + 1);
    return h("div.line", {"data-tone": remark?.tone}, coloured(line), remark && h("em", {}, remark.message));
  });
  const area = h("textarea", {
    value: text,
    readonly: !onEdit,
    wrap: "off",
    spellcheck: "false",
    autocapitalize: "off",
    autocorrect: "off",
    "aria-label": "Workflow file",
    "aria-invalid": remarks.some(({tone}) => tone === "bad"),
    onkeydown: keepIndent,
    oninput: (/** @type {Event} */ event) => onEdit && onEdit(/** @type {HTMLTextAreaElement} */ (event.target).value),
  });
  return h("div.code", {}, h("div", {}, h("div.lines", {"aria-hidden": true}, lines), area));
}
