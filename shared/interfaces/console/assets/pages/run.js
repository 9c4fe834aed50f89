// One run, with each step and its failed attempts.

import {get, path} from "../core/api.js";
import {h} from "../core/dom.js";
import {number} from "../core/format.js";
import {attemptsCard} from "../parts/attempts.js";
import {card, facts, heading, link, notice, padded, row, split} from "../parts/layout.js";
import {omitted} from "../parts/omitted.js";
import {cancelButton, duration, retryButton, stepList} from "../parts/runs.js";
import {at, badge, eventLink, json, toneOf, workflowLink} from "../parts/values.js";

const EVENTS_SHOWN = 20;

/** @param {Api.RunView} run */
function details(run) {
  const hidden = run.event_count - EVENTS_SHOWN;
  const events = run.events.slice(0, EVENTS_SHOWN).map((id) => eventLink(id));
  return facts({
    Workflow: [workflowLink(run.workflow), run.version === "draft" ? ", draft" : `, v${run.version}`],
    Trigger: run.trigger,
    "Started by": run.started_by.name,
    Agent: run.agent,
    Created: at(run.created_at),
    Finished: at(run.finished_at),
    Took: duration(run),
    Events: row(events, hidden > 0 && `and ${number(hidden)} more`),
  });
}

/** @param {Api.RunView} run */
function values(run) {
  const last = run.output_of ?? "";
  const inputs =
    omitted(run, "inputs", path`/v1/runs/${run.id}/inputs`) || (Object.keys(run.inputs).length > 0 && json(run.inputs));
  const output =
    omitted(run, "output", path`/v1/runs/${run.id}/steps/${last}/output`) || (run.output !== null && json(run.output));
  return [inputs && card("Inputs", padded(inputs)), output && card("Output", padded(output))];
}

/** @param {[Api.RunView, Api.Page<Api.FailedAttempt>]} data */
const view = ([run, attempts]) => [
  heading(`${run.workflow} / ${run.trigger}`, {
    above: [link("#/runs", "Runs"), ` / ${run.id}`],
    mark: badge(run.status),
    actions: [cancelButton(run), retryButton(run)],
  }),
  run.error && notice(toneOf(run.status), run.error.message),
  run.waiting_for && notice("busy", `It waits for ${run.waiting_for}.`),
  split(
    h("div.stack", {}, card("Steps", padded(stepList(run))), attemptsCard(attempts.items)),
    card("Details", padded(details(run))),
    values(run),
  ),
];

/** @param {import("../core/routes.js").Place} place */
export default ({names: [id = ""]}) => ({
  title: "Run",
  load: () => Promise.all([get(path`/v1/runs/${id}`), get(path`/v1/runs/${id}/attempts`)]),
  view,
});
