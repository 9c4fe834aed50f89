// The plan's limits, and how much of them is used.

import {get, send} from "../core/api.js";
import {h} from "../core/dom.js";
import {may} from "../core/session.js";
import {button} from "../parts/actions.js";
import {openDialog} from "../parts/dialogs.js";
import {input, select} from "../parts/fields.js";
import {card, facts, heading, padded} from "../parts/layout.js";
import {meter} from "../parts/values.js";

/** @param {Api.PlanView} plan */
function changePlan(plan) {
  const limit = {type: "number", min: 0, placeholder: "No limit"};
  /** @param {string | undefined} text */
  const read = (text) => (text ? Number(text) : undefined);
  openDialog({
    title: "Change the plan",
    body: ({preset}) => [
      select("preset", "Preset", {
        "": "None",
        free: "Free: 2 subscriptions, items of 100KB",
        pro: "Pro: 25 subscriptions, items of 100KB",
      }),
      input("runs", "Runs a month", {...limit, value: plan.runs_per_month}),
      !preset && input("subscriptions", "App subscriptions", {...limit, value: plan.subscriptions}),
      !preset && input("payload", "Largest item", {placeholder: "4MB", value: plan.max_payload}),
    ],
    verb: "Save",
    submit: ({preset, runs, subscriptions, payload}) =>
      send("PUT", "/v1/plan", {
        preset: preset || undefined,
        runs_per_month: read(runs),
        subscriptions: read(subscriptions),
        max_payload: payload || undefined,
      }),
  });
}

/** @param {import("../core/dom.js").Content} figure @param {string} note */
const allowance = (figure, note) => card("", [figure, padded(h("p.muted", {}, note))]);

/** @param {[Api.Usage, Api.PlanView]} answers */
const view = ([usage, plan]) => [
  heading("Plan", {
    about: `Usage in ${usage.month}. Months are counted in UTC.`,
    actions: may("PUT /v1/plan") && button("Change the plan", () => changePlan(plan), ".primary"),
  }),
  h(
    "div.halves",
    {},
    allowance(
      meter("Runs this month", usage.runs, usage.runs_per_month),
      "Draft runs and retries are free. Past the limit, events are kept and can be replayed.",
    ),
    allowance(
      meter("App subscriptions", usage.subscriptions, usage.subscriptions_cap),
      "Triggers with the same connection, event and filter share one.",
    ),
    allowance(
      padded(facts({"Largest item": plan.max_payload ?? "4MB"})),
      "A larger item starts nothing. It is kept, and can be replayed under a higher limit.",
    ),
  ),
];

export default () => ({title: "Plan", load: () => Promise.all([get("/v1/usage"), get("/v1/plan")]), view});
