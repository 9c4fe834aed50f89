// The text of a draft while it is edited.
//
// Invariant: text that has not been saved outlives every reload of data, and every visit to another page.

import {get, messageOf, path, post, send} from "../../core/api.js";
import {redraw} from "../../core/live.js";

/** @typedef {{tone: "bad" | "warn", message: string, line?: number, column?: number}} Remark */

const CHECK_DELAY_MS = 300;

/** @type {Map<string, Draft>} */
const drafts = new Map();

/** @param {string} warning @returns {Remark} */
function placed(warning) {
  const [, line, message = warning] = /^line (\d+): (.*)/s.exec(warning) ?? [];
  return {tone: "warn", message, line: line ? Number(line) : undefined};
}

/** @param {Api.Mistake} mistake */
export const mistakeInWords = ({message, cure}) => (cure ? `${message} (${cure})` : message);

export class Draft {
  text = "";
  /** The saved text that `text` began from. */
  base = "";
  /** What the server last said is saved. */
  stored = "";
  /** Null until the first check. @type {Remark[] | null} */
  remarks = null;
  /** What became of the latest test run. @type {Api.Decision | null} */
  trial = null;
  /** Whether someone else has saved since these edits began. */
  isOvertaken = false;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;

  /** @param {string} name */
  constructor(name) {
    this.name = name;
  }

  get isUnsaved() {
    return this.text !== this.base;
  }

  async load() {
    const stored = String(await get(path`/v1/workflows/${this.name}/draft`)).replace(/\r\n?/g, "\n");
    if (stored === this.stored) return;
    this.stored = stored;
    if (stored === this.base) return;
    if (this.isUnsaved) this.isOvertaken = true;
    else this.revert();
  }

  revert() {
    this.base = this.stored;
    this.isOvertaken = false;
    this.edit(this.stored);
  }

  /** @param {string} text */
  edit(text) {
    this.text = text;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#check(), this.remarks ? CHECK_DELAY_MS : 0);
    redraw();
  }

  async #check() {
    const {text} = this;
    /** @type {Remark[]} */
    let remarks;
    try {
      /** @type {Api.Outline} */
      const {errors, warnings, name} = await post("/v1/outline", text);
      remarks = errors.map((it) => ({...it, tone: "bad", message: mistakeInWords(it)}));
      if (name && name !== this.name) remarks.push({tone: "bad", message: `\`name\` must stay \`${this.name}\``});
      remarks.push(...warnings.map(placed));
    } catch (error) {
      remarks = [{tone: "warn", message: `It could not be checked: ${messageOf(error)}`}];
    }
    if (text === this.text) this.remarks = remarks;
    redraw();
  }

  async save() {
    const {text} = this;
    /** @type {Api.Drafted} */
    const {warnings} = await send("PUT", path`/v1/workflows/${this.name}/draft`, text);
    this.markSaved(text);
    // These also say what the stack lacks, which a check of the file alone cannot.
    if (text !== this.text) return;
    clearTimeout(this.#timer);
    this.remarks = warnings.map(placed);
  }

  /** @param {string} text */
  markSaved(text) {
    this.base = text;
    this.isOvertaken = false;
  }
}

/** @param {string} name */
export function draftOf(name) {
  const draft = drafts.get(name) ?? new Draft(name);
  drafts.set(name, draft);
  return draft;
}

/** @param {string} name */
export const hasUnsavedText = (name) => drafts.get(name)?.isUnsaved ?? false;

/** @param {string} name */
export const forgetDraft = (name) => drafts.delete(name);

addEventListener("beforeunload", (event) => {
  if ([...drafts.values()].some(({isUnsaved}) => isUnsaved)) event.preventDefault();
});
