// Stands for a value that is too large to come with its run or event.

import {get} from "../core/api.js";
import {h} from "../core/dom.js";
import {button} from "./actions.js";

/** @param {string} address @param {string} name */
async function download(address, name) {
  /** @type {string[]} */
  const pieces = [];
  /** @type {number | null} */
  let offset = 0;
  while (offset !== null) {
    /** @type {{text: string, next: number | null}} */
    const piece = await get(address, {offset});
    pieces.push(piece.text);
    offset = piece.next;
  }
  const anchor = document.createElement("a");
  anchor.href = URL.createObjectURL(new Blob(pieces, {type: "application/json"}));
  anchor.download = `${name}.json`;
  anchor.click();
  URL.revokeObjectURL(anchor.href);
}

/**
 * False unless the record has omitted the field.
 * @param {{omitted?: string[]}} record @param {string} field @param {string} address Where it can be read.
 */
export const omitted = (record, field, address) =>
  Boolean(record.omitted?.includes(field)) &&
  h(
    "div.row",
    {},
    h("span.muted", {}, "It is too large to show here."),
    button(`Download the ${field}`, () => download(address, field)),
  );
