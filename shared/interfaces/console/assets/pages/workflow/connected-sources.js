// The sources that read through a connection: polls and apps.

import {words} from "../../core/format.js";
import {input, listOf, readJson, select} from "../../parts/fields.js";

/** @typedef {import("./sources.js").Source} Source */
/** @typedef {import("./sources.js").Stack} Stack */

const required = true;

/** @param {Stack} stack @param {string[]} apps */
const namesOf = ({connections}, apps) => connections.filter(({app}) => apps.includes(app)).map(({name}) => name);

/** @param {Stack} stack @param {string[]} apps */
function connectionField(stack, apps) {
  const names = namesOf(stack, apps);
  return select("connection", "Connection", names, {
    required,
    hint: names.length ? "" : "Add one under Connections first.",
  });
}

/** @type {Record<string, Source>} */
const POLLED = {
  http: {
    label: "A JSON API",
    fields: (_, stack) => [
      select("connection", "Connection (optional)", [["", "None"], ...namesOf(stack, ["http"])]),
      input("url", "URL", {required, hint: "With a connection, a path under its base URL."}),
      input("items", "Items (optional)", {placeholder: "$.orders", hint: "A JSONPath to the list in the answer."}),
    ],
    write: ({connection, url}) => ({connection, url}),
  },
  feed: {label: "A feed", fields: () => input("url", "Feed's URL", {required}), write: ({url}) => ({url})},
  sql: {
    label: "A database table",
    fields: (_, stack) => [
      connectionField(stack, ["postgres", "mysql", "sqlserver"]),
      input("table", "Table", {required}),
      select("rows", "Rows", [
        ["created", "New ones"],
        ["updated", "New and changed ones"],
      ]),
      input("column", "Column with the time", {required, placeholder: "created_at"}),
      input("key", "Key column (optional)"),
    ],
    write: ({connection, table, key, rows = "", column}) => ({connection, table, key, [rows]: column}),
  },
  mail: {
    label: "A mailbox",
    fields: (_, stack) => [
      connectionField(stack, ["imap"]),
      input("folder", "Mail folder (optional)", {placeholder: "INBOX"}),
      input("from", "From (optional)"),
      input("subject", "Subject (optional)"),
    ],
    write: ({connection, folder, from, subject}) => ({
      connection,
      folder,
      filter: (from || subject) && {from, subject},
    }),
  },
};

/** @type {Source} */
export const poll = {
  label: "Poll an API, feed, database or mailbox",
  fields: (values, stack) => [
    select(
      "polled",
      "Reads",
      Object.entries(POLLED).map(([name, {label}]) => [name, label]),
    ),
    POLLED[values.polled ?? "http"]?.fields(values, stack),
    input("every", "Check every (optional)", {placeholder: "5m"}),
  ],
  write: (values, stack) => ({
    every: values.every,
    [values.polled ?? ""]: POLLED[values.polled ?? ""]?.write(values, stack),
  }),
};

/** @param {import("../../parts/fields.js").Values} values @param {Stack} stack */
function chosen(values, {apps}) {
  const app = apps.find(({name}) => name === values.app) ?? apps[0];
  return {app, event: app?.events.find(({name}) => name === values.event) ?? app?.events[0]};
}

/** Its example shows whether a filter maps names to values. @param {Api.AppFilterView} filter */
const isMap = ({example}) => example.startsWith("{");

/** @param {Api.AppFilterView} filter */
const filterField = (filter) =>
  input(`filter-${filter.name}`, `${words(filter.name)}${filter.required ? "" : " (optional)"}`, {
    required: filter.required,
    placeholder: isMap(filter) ? '{"name": "value"}' : filter.example.replaceAll('"', ""),
    hint: filter.description,
  });

/** @type {Source} */
export const app = {
  label: "App event",
  fields(values, stack) {
    const {app, event} = chosen(values, stack);
    if (!app || !event) return null;
    return [
      select(
        "app",
        "App",
        stack.apps.map(({name, title}) => [name, title]),
      ),
      connectionField(stack, [app.name]),
      select(
        "event",
        "Event",
        app.events.map(({name}) => name),
        {hint: event.description},
      ),
      event.actions.length > 0 && select("action", "Action", [["", "Any"], ...event.actions]),
      app.takes_object && [
        input("object", "Object", {required, placeholder: "Opportunity"}),
        input("fields", "Fields (optional)", {hint: "Separated by commas."}),
      ],
      event.filters.map(filterField),
    ];
  },
  write(values, stack) {
    const {connection, event, action, object, fields} = values;
    const filter = (chosen(values, stack).event?.filters ?? []).flatMap((it) => {
      const text = values[`filter-${it.name}`];
      return text ? [[it.name, isMap(it) ? readJson(text, words(it.name)) : text]] : [];
    });
    return {
      connection,
      event: action ? `${event}.${action}` : event,
      object,
      fields: fields && listOf(fields),
      filter: filter.length ? Object.fromEntries(filter) : undefined,
    };
  },
};
