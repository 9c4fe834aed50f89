// Filters and paging. Both live in the address, so that a list can be bookmarked and shared.

import {allPages, post, withQuery} from "../core/api.js";
import {h} from "../core/dom.js";
import {count, moment, words} from "../core/format.js";
import {go, whereabouts} from "../core/routes.js";
import {openDialog, paragraph} from "./dialogs.js";
import {select, valuesOf} from "./fields.js";

/** @typedef {Record<string, string>} Query */

/** @param {import("../core/api.js").Query} query */
const here = (query) => withQuery(`#${whereabouts().address}`, query);

/** @param {Query} query @param {import("../core/dom.js").Content[]} fields */
export function filters(query, ...fields) {
  /** @param {Event} event */
  function apply(event) {
    event.preventDefault();
    const values = valuesOf(event.currentTarget);
    const trigger = values.workflow === query.workflow ? query.trigger : null;
    go(here({...query, trigger, cursor: null, ...values}));
  }
  const clear = Object.keys(query).some((name) => name !== "cursor") && h("a.clear", {href: here({})}, "Clear");
  // These come from links on other pages.
  const narrowed = ["trigger", "source_id", "since", "until"].map((name) => {
    const value = query[name];
    if (!value) return null;
    const isTime = (name === "since" || name === "until") && !Number.isNaN(Date.parse(value));
    return h("span.badge", {"data-tone": "busy"}, `${words(name)}: ${isTime ? moment(value) : value}`);
  });
  // Enter submits a form of several fields only if it has a button.
  return h(
    "form.filters",
    {role: "search", onsubmit: apply, onchange: apply},
    fields,
    narrowed,
    h("button", {hidden: true}),
    clear,
  );
}

/**
 * A filter with a fixed set of values.
 * @param {Query} query
 * @param {string} name
 * @param {string[]} values
 * @param {(value: string) => string} labelOf
 */
export function choice(query, name, values, labelOf = words) {
  const value = query[name] ?? "";
  /** @type {[string, string][]} */
  const choices = [...new Set(["", ...values, value])].map((it) => [it, it ? labelOf(it) : "All"]);
  return select(name, words(name), choices, {value});
}

/** @param {Query} query @param {Api.WorkflowView[]} workflows */
export const workflowChoice = (query, workflows) =>
  choice(
    query,
    "workflow",
    workflows.map(({name}) => name),
    String,
  );

/** @param {Query} query @param {string | null | undefined} next @param {string} label */
export function pager(query, next, label = "Older") {
  if (!next && !query.cursor) return null;
  const onclick = () => scrollTo(0, 0);
  return h(
    "footer.pager",
    {},
    query.cursor && h("a.button", {href: here({...query, cursor: null}), onclick}, "Back to the start"),
    next && h("a.button", {href: here({...query, cursor: next}), onclick}, label),
  );
}

/** Repeats a bulk call until it has reached everything. @param {string} address @param {object} options */
async function sweep(address, options) {
  /** @type {Api.BulkCounts[]} */
  const parts = await allPages((cursor) => post(address, {...options, cursor}));
  return parts.reduce((sum, {accepted}) => sum + accepted, 0);
}

/**
 * Counts what a bulk action would touch, and asks first.
 * @param {string} verb
 * @param {string} noun
 * @param {string} address
 * @param {Query} query
 */
export async function inBulk(verb, noun, address, query) {
  // What comes after the count is not part of what was agreed to.
  const options = {until: new Date().toISOString(), ...query};
  const found = await sweep(address, {...options, dry_run: true});
  if (!found) return `There is no ${noun} to ${verb.toLowerCase()} under these filters.`;
  return openDialog({
    title: `${verb} ${count(found, noun)}?`,
    body: () => paragraph("This covers every page under the present filters, oldest first. Their steps really run."),
    verb,
    submit: async () => `Queued ${count(await sweep(address, options), noun)} again.`,
  });
}
