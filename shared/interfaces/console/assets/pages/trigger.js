// One trigger, with its log.

import {get, getAll, path, post, withQuery} from "../core/api.js";
import {h} from "../core/dom.js";
import {count, number} from "../core/format.js";
import {may} from "../core/session.js";
import {button, copyable} from "../parts/actions.js";
import {confirmFirst, openDialog, paragraph} from "../parts/dialogs.js";
import {input} from "../parts/fields.js";
import {card, empty, facts, heading, link, notice, padded, prose, table, wide} from "../parts/layout.js";
import {pager} from "../parts/lists.js";
import * as controls from "../parts/triggers.js";
import {at, badge, toneOf, workflowLink} from "../parts/values.js";

/** @param {Api.TriggerView} trigger */
function backfillButton(trigger) {
  /** @param {import("../parts/fields.js").Values} values */
  async function submit({from = "", to = ""}) {
    const range = {from: new Date(from), to: new Date(to)};
    /** @type {(dry_run: boolean) => Promise<Api.Backfilled>} */
    const backfill = (dry_run) => post(controls.triggerAddress(trigger, "backfill"), {...range, dry_run});
    const {queued, times} = await backfill(true);
    if (!queued)
      throw new Error(times ? "Every time in that range has a run." : "The schedule has no time in that range.");
    async function start() {
      const done = await backfill(false);
      const outcomes = Object.entries(done.outcomes ?? {}).map(([outcome, n]) => `${n} ${outcome.replace("_", " ")}`);
      return `Backfilled ${count(done.queued, "time")}: ${outcomes.join(", ") || "each has a run by now"}.`;
    }
    const about = "Each passes `when` and `overlap` as a fire does, and its steps really run.";
    confirmFirst(`Backfill ${count(queued, "time")}?`, about, "Start", start);
  }
  const time = {type: "datetime-local", required: true};
  const body = () => [
    paragraph("Starts a run for each past time that has none. Times are in your zone."),
    input("from", "From", time),
    input("to", "To", time),
  ];
  const isOffered = trigger.kind === "schedule" && may("POST /v1/workflows/{workflow}/triggers/{trigger}/backfill");
  return isOffered && button("Backfill", () => openDialog({title: "Backfill", body, verb: "Count the times", submit}));
}

/** @param {Api.TriggerView} trigger */
function summary(trigger) {
  const its = {workflow: trigger.workflow, trigger: trigger.name};
  return padded(
    facts({"Listens to": trigger.kind === "webhook" ? copyable(trigger.listens_to) : trigger.listens_to}),
    facts({
      Active: controls.activeSwitch(trigger),
      Source: `${trigger.kind}${trigger.checkpoint ? ", as a checkpoint" : ""}`,
      Connection: trigger.connection && link("#/connections", trigger.connection),
      Agent: trigger.agent && link("#/agents", trigger.agent),
      "Runs as": trigger.run_as,
      "Last event": controls.lastEvent(trigger),
      "Runs started": link(withQuery("#/runs", its), number(trigger.runs)),
      Next: at(trigger.next_at),
    }),
  );
}

/** @param {import("../core/routes.js").Place} place */
export default ({names: [workflow = "", name = ""], query}) => ({
  title: `${workflow} / ${name}`,
  load: () =>
    Promise.all([getAll("/v1/triggers", {workflow}), get(path`/v1/workflows/${workflow}/triggers/${name}/log`, query)]),
  /** @param {[Api.TriggerView[], Api.Page<Api.LogLine>]} data */
  view([triggers, log]) {
    const trigger = triggers.find((it) => it.name === name);
    if (!trigger)
      return empty(
        "triggers",
        "This trigger is not live",
        "The live version has no trigger of this name.",
        workflowLink(workflow),
      );
    const health = controls.healthOf(trigger);
    const events = h("a.button", {href: withQuery("#/events", {workflow, trigger: name})}, "Events");
    return [
      heading(trigger.title ?? name, {
        above: [link("#/triggers", "Triggers"), " / ", workflowLink(workflow), ` / ${name}`],
        mark: badge(health),
        actions: [
          events,
          controls.checkButton(trigger),
          backfillButton(trigger),
          controls.tokenButton(trigger),
          controls.reassignButton(trigger),
        ],
      }),
      trigger.problem && notice(toneOf(health), trigger.problem, controls.cureButton(trigger)),
      card("", summary(trigger)),
      card("Log", [
        table(log.items, () => undefined, {
          Time: (line) => at(line.at),
          Level: (line) => badge(line.level),
          Message: (line) => wide(prose(line.message)),
        }) ?? empty("log", "Nothing logged", "Checks, refused deliveries and missed times show here."),
        pager(query, log.next),
      ]),
    ];
  },
});
