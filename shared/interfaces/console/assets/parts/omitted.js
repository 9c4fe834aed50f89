// Stands for a value that is too large to come with its run or event.

import {allPages, get} from "../core/api.js";
import {h} from "../core/dom.js";
import {button} from "./actions.js";
import {row} from "./layout.js";

/** @param {string} address @param {string} name */
async function download(address, name) {
  /** @type {{text: string, next: number | null}[]} */
  const pieces = await allPages((offset) => get(address, {offset: offset ?? 0}));
  const texts = pieces.map(({text}) => text);
  const anchor = document.createElement("a");
  anchor.href = URL.createObjectURL(new Blob(texts, {type: "application/json"}));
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
  row(
    h("span.muted", {}, "It is too large to show here."),
    button(`Download the ${field}`, () => download(address, field)),
  );
