// The sources that read through a connection: polls and apps. Their fields come from their descriptions.

import {connectors} from "../../core/connectors.js";
import {words} from "../../core/format.js";
import {byTitle, input, listOf, readJson, select} from "../../parts/fields.js";

/** @typedef {import("./sources.js").Source} Source */
/** @typedef {import("./sources.js").Stack} Stack */
/** @typedef {import("../../parts/fields.js").Values} Values */

/** @param {Stack} stack @param {string[]} apps */
function connectionField({connections}, apps, name = "connection", required = true) {
  const names = connections.filter(({app}) => apps.includes(app)).map(({name}) => name);
  if (!required) return select(name, "Connection (optional)", [["", "None"], ...names]);
  return select(name, "Connection", names, {required, hint: names.length ? "" : "Add one under Connections first."});
}

/**
 * @param {Api.Argument[]} all
 * @param {string} prefix Keeps their names apart from those of the form's other fields.
 * @param {Stack} stack
 * @returns {import("../../core/dom.js").Content}
 */
const fieldsOf = (all, prefix, stack) =>
  all.map((argument) => {
    const {type, required, example, description: hint, choices} = argument;
    // `items` is a key of the trigger, and its form writes it there.
    const name = argument.name === "items" ? "items" : `${prefix}-${argument.name}`;
    const label = `${argument.label ?? words(argument.name)}${required ? "" : " (optional)"}`;
    if (type === "section") return fieldsOf(argument.arguments, name, stack);
    if (type === "connection") return connectionField(stack, argument.apps, name, required);
    if (choices) return select(name, label, choices);
    const placeholder = type === "map" ? '{"name": "value"}' : example.replaceAll('"', "") || null;
    return input(name, label, {required, placeholder, hint});
  });

/**
 * What the fields of `fieldsOf` become in the file; nothing if all are empty.
 * @param {Api.Argument[]} all @param {string} prefix @param {Values} values
 * @returns {object | undefined}
 */
function written(all, prefix, values) {
  /** @param {Api.Argument} argument */
  function value({name, type, arguments: inner}) {
    const text = values[`${prefix}-${name}`];
    if (type === "section") return written(inner, `${prefix}-${name}`, values);
    return text && (type === "map" ? readJson(text, words(name)) : type === "words" ? listOf(text) : text);
  }
  const plain = all.filter(({name, key_from}) => !key_from && !all.some((it) => it.key_from === name));
  const entries = [
    ...plain.map((it) => [it.name, value(it)]),
    ...all.filter((it) => it.key_from).map((it) => [values[`${prefix}-${it.key_from}`], value(it)]),
  ].filter(([, it]) => it);
  return entries.length ? Object.fromEntries(entries) : undefined;
}

/** @param {Values} values */
function polledForm({polled}) {
  const source = connectors.sources.find(({name}) => name === polled) ?? connectors.sources[0];
  return source?.form ?? source?.arguments ?? [];
}

/** @type {Source} */
export const poll = {
  label: "Poll an API, feed, database or mailbox",
  fields: (values, stack) => [
    select("polled", "Reads", byTitle(connectors.sources)),
    fieldsOf(polledForm(values), "source", stack),
    input("every", "Check every (optional)", {placeholder: "5m"}),
  ],
  write: (values) => ({
    every: values.every,
    [values.polled ?? ""]: written(polledForm(values), "source", values) ?? {},
  }),
};

/** @param {Values} values @param {Stack} stack */
function chosen(values, {apps}) {
  const app = apps.find(({name}) => name === values.app) ?? apps[0];
  return {app, event: app?.events.find(({name}) => name === values.event) ?? app?.events[0]};
}

/** @type {Source} */
export const app = {
  label: "App event",
  fields(values, stack) {
    const {app, event} = chosen(values, stack);
    if (!app || !event) return null;
    return [
      select("app", "App", byTitle(stack.apps)),
      connectionField(stack, [app.name]),
      select(
        "event",
        "Event",
        app.events.map(({name}) => name),
        {hint: event.description},
      ),
      event.actions.length > 0 && select("action", "Action", [["", "Any"], ...event.actions]),
      fieldsOf(app.form, "app", stack),
      fieldsOf(event.filters, "filter", stack),
    ];
  },
  write(values, stack) {
    const {app, event} = chosen(values, stack);
    return {
      connection: values.connection,
      event: values.action ? `${values.event}.${values.action}` : values.event,
      ...written(app?.form ?? [], "app", values),
      filter: written(event?.filters ?? [], "filter", values),
    };
  },
};
