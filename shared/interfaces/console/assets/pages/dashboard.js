// What needs attention, and what has happened in the last day.

import {get, getAll} from "../core/api.js";
import {h} from "../core/dom.js";
import {number} from "../core/format.js";
import {chart, total} from "../parts/chart.js";
import {card, empty, entry, heading, link, padded, prose, stacked} from "../parts/layout.js";
import {receiversCard} from "../parts/receivers.js";
import {cureButton, healthOf, triggerLink} from "../parts/triggers.js";
import {ago, eventLink, figure, meter, runLink, toneOf} from "../parts/values.js";
import {whyForm} from "../parts/why-form.js";
import {newWorkflowButton} from "./workflow/create.js";

/** @typedef {[Api.Activity, Api.Usage, Api.TriggerView[], Api.Page<Api.RunView>, Api.Page<Api.EventView>, Api.Page<Api.ReceiverView>]} Data */

const ROWS = 5;

/** @param {Api.TriggerView[]} ailing */
function attention(ailing) {
  if (!ailing.length)
    return empty("good", "No trigger has a problem", "One that is stopped or failing shows here, with its cure.");
  const entries = ailing.slice(0, ROWS).map((it) => {
    const name = `${it.workflow} / ${it.name}`;
    const about = stacked(triggerLink(it, name), prose(it.problem ?? it.state));
    return entry({key: name, tone: toneOf(healthOf(it))}, about, cureButton(it));
  });
  return h("ul.entries", {}, entries);
}

/** @param {Api.RunView[]} runs @param {Api.EventView[]} events */
function failures(runs, events) {
  const all = [
    ...runs.map((it) => ({...it, at: it.finished_at ?? it.created_at, text: it.error?.message ?? "", linkTo: runLink})),
    ...events.map((it) => ({...it, at: it.received_at, text: it.reason, linkTo: eventLink})),
  ];
  if (!all.length) return empty("good", "Nothing has failed", "Failed runs and dead events show here.");
  const newest = all.sort((a, b) => Date.parse(b.at) - Date.parse(a.at)).slice(0, ROWS);
  const entries = newest.map(({id, workflow, trigger, text, at, linkTo}) =>
    entry({key: id, tone: "bad"}, stacked(linkTo(id, `${workflow} / ${trigger}`), prose(text)), ago(at)),
  );
  return h("ul.entries", {}, entries);
}

/** @param {Data} data */
function view([activity, usage, triggers, failed, dead, receivers]) {
  const stopped = triggers.filter(({state}) => state === "stopped" || state === "suspended");
  const ailing = [...stopped, ...triggers.filter((it) => healthOf(it) === "problem")];
  const advice = "Create a workflow here, or publish a file with `tripline publish FILE`.";
  return [
    heading("Dashboard", {actions: whyForm()}),
    !triggers.length && card("", empty("workflows", "Nothing is listening yet", advice, newWorkflowButton())),
    h(
      "div.figures",
      {},
      h("a.card", {href: "#/events"}, figure("Events", total(activity.totals), "in 24 hours")),
      h("a.card", {href: "#/triggers"}, figure("Triggers stopped", stopped.length, `of ${number(triggers.length)}`)),
      h("a.card", {href: "#/plan"}, meter("Runs this month", usage.runs, usage.runs_per_month)),
      h("a.card", {href: "#/plan"}, meter("App subscriptions", usage.subscriptions, usage.subscriptions_cap)),
    ),
    receiversCard(receivers.items),
    card("Events by outcome", padded(chart(activity)), h("small", {}, "Last 24 hours")),
    h(
      "div.halves",
      {},
      card(
        "Needs attention",
        attention(ailing),
        link("#/triggers", ailing.length > ROWS ? `${ailing.length - ROWS} more` : "All triggers"),
      ),
      card("Recent failures", failures(failed.items, dead.items), link("#/runs?status=failed", "All failed runs")),
    ),
  ];
}

export default () => ({
  title: "Dashboard",
  load: () =>
    Promise.all([
      get("/v1/activity"),
      get("/v1/usage"),
      getAll("/v1/triggers"),
      get("/v1/runs", {status: "failed", limit: ROWS}),
      get("/v1/events", {outcome: "dead", limit: ROWS}),
      get("/v1/receivers"),
    ]),
  view,
});
