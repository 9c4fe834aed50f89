// For each source of a trigger: the fields that it asks for, and what they become in the file.

import {input, listOf, readJson, select, textarea} from "../../parts/fields.js";
import {hotkeyField} from "./hotkey.js";
import {app, poll} from "./connected-sources.js";

/**
 * @typedef {{apps: Api.AppView[], connections: Api.ConnectionView[], agents: Api.AgentView[]}} Stack
 * @typedef {object} Source
 * @property {string} label
 * @property {(values: import("../../parts/fields.js").Values, stack: Stack) => import("../../core/dom.js").Content} fields
 * @property {(values: import("../../parts/fields.js").Values, stack: Stack) => object} write
 */

const required = true;

/** @type {Source} */
const webhook = {
  label: "Webhook",
  fields: ({check}) => [
    select("check", "Senders prove themselves with", {
      token: "A token",
      preset: "A provider's signature",
      hmac: "Another HMAC signature",
      none: "Nothing",
    }),
    check === "preset" && [
      input("provider", "Provider", {
        required,
        hint: "Such as `github`, `stripe`, `shopify`, `slack` or `standard-webhooks`.",
      }),
      input("types", "Event types (optional)", {hint: "Separated by commas."}),
    ],
    check === "hmac" && input("header", "Header", {required, hint: "It holds the body's SHA-256 HMAC, in hex."}),
    (check === "preset" || check === "hmac") && input("secret", "Name of the secret", {required}),
  ],
  write: ({check, provider, types, header, secret}) =>
    check === "token"
      ? {}
      : {provider: provider ?? check, hmac: header && {header}, secret, types: types && listOf(types)},
};

const FORMS = {
  daily: "Daily",
  weekly: "Weekly",
  monthly: "Monthly",
  every: "At an interval",
  cron: "By a cron pattern",
  once: "Once",
};

/** @type {Source} */
const schedule = {
  label: "Schedule",
  fields: ({form = "daily"}) => [
    select("form", "Repeats", FORMS),
    form === "weekly" && input("days", "Days of the week", {required, placeholder: "mon, thu"}),
    form === "monthly" && input("days", "Days of the month", {required, placeholder: "1, last"}),
    ["daily", "weekly", "monthly"].includes(form) && input("time", "At", {required, type: "time", value: "09:00"}),
    form === "every" && input("time", "Every", {required, placeholder: "15m"}),
    form === "cron" && input("time", "Pattern", {required, placeholder: "*/15 9-17 * * MON-FRI"}),
    form === "once" && input("time", "On", {required, type: "datetime-local"}),
    form !== "every" &&
      input("timezone", "Time zone", {required, value: Intl.DateTimeFormat().resolvedOptions().timeZone}),
  ],
  write({form = "", days, time = "", timezone}) {
    const on = listOf(days).map((day) => Number(day) || day);
    return {[form]: days ? {on, at: time} : form === "once" ? time.replace("T", " ") : time, timezone};
  },
};

/** @param {Stack} stack */
function agentField({agents}) {
  const names = [...new Set(agents.flatMap(({name, groups}) => [name, ...groups]))];
  return select("agent", "Agent", names, {required, hint: names.length ? "" : "Add one under Agents first."});
}

/** @type {Record<string, Source>} */
export const SOURCES = {
  webhook,
  schedule,
  poll,
  app,
  eventbridge: {
    label: "EventBridge event",
    fields: () => [
      textarea("pattern", "Event pattern", {
        required,
        placeholder: '{"source": ["aws.s3"]}',
        hint: "JSON. This source needs the deployed stack.",
      }),
      input("bus", "Bus (optional)", {placeholder: "default"}),
    ],
    write: ({pattern, bus}) => ({pattern: readJson(pattern, "The pattern"), bus}),
  },
  file: {
    label: "New file in a folder",
    fields: (_, stack) => [
      agentField(stack),
      input("folder", "Folder", {required}),
      input("pattern", "File names (optional)", {placeholder: "*.pdf"}),
    ],
    write: ({agent, folder, pattern}) => ({agent, folder, pattern}),
  },
  hotkey: {
    label: "Hotkey",
    fields: (_, stack) => [agentField(stack), hotkeyField()],
    write: ({agent, keys}) => ({agent, keys}),
  },
  manual: {label: "By hand or through the API", fields: () => null, write: () => ({})},
};
