// The table of runs, a run's steps, and the controls of one.

import {path, post} from "../core/api.js";
import {h} from "../core/dom.js";
import {count, elapsed} from "../core/format.js";
import {may} from "../core/session.js";
import {button} from "./actions.js";
import {confirmFirst, openDialog, paragraph} from "./dialogs.js";
import {checkbox} from "./fields.js";
import {milestone, prose, row, stacked, table, wide} from "./layout.js";
import {omitted} from "./omitted.js";
import {ago, badge, json, runLink, shortId, toneOf} from "./values.js";

export const RETRYABLE = ["failed", "cancelled", "dropped"];
const ACTIVE = ["queued", "running", "waiting"];

/** @param {Api.RunView} run */
export const duration = ({started_at, finished_at}) => started_at && elapsed(started_at, finished_at);

/** @param {Api.RunView} run @param {string} label */
export function cancelButton({id, status}, label = "Cancel run") {
  const cancel = () => post(path`/v1/runs/${id}/cancel`);
  const ask = () =>
    confirmFirst(
      "Cancel this run?",
      "Its finished steps are not undone. You can retry it later.",
      "Cancel run",
      cancel,
    );
  return ACTIVE.includes(status) && may("POST /v1/runs/{id}/cancel") && button(label, ask);
}

/** @param {Api.RunView} run */
export function retryButton({id, status, next_try_at}) {
  if (!may("POST /v1/runs/{id}/retry")) return null;
  if (next_try_at) return button("Try now", () => post(path`/v1/runs/${id}/retry`), ".primary");
  const ask = () =>
    openDialog({
      title: "Retry this run?",
      body: () => [
        paragraph("It goes on from where it stopped, under the same id."),
        checkbox("live", "Use the live version, not the one that it began on"),
        checkbox("force", "Retry even if newer work has superseded it, or its failure handlers have run"),
      ],
      verb: "Retry",
      submit: ({live, force}) => post(path`/v1/runs/${id}/retry`, {live: Boolean(live), force: Boolean(force)}),
    });
  return RETRYABLE.includes(status) && button("Retry", ask, ".primary");
}

/** @param {Api.RunView[]} runs */
export const runTable = (runs) =>
  table(runs, ({id}) => id, {
    Run: (run) =>
      stacked(runLink(run.id, `${run.workflow} / ${run.trigger}`), [
        shortId(run.id),
        run.version === "draft" && " · draft",
      ]),
    Status: (run) => wide(stacked(badge(run.status), prose(run.error?.message ?? run.waiting_for ?? ""))),
    "Started by": (run) => run.started_by.name,
    Created: (run) => ago(run.created_at),
    Took: duration,
  });

/** @param {Api.RunView} run */
export function stepList({id, steps, status}) {
  if (!steps.length) return h("p.muted", {}, ACTIVE.includes(status) ? "No step has run yet." : "No step ran.");
  /** @param {Api.StepView} step @param {number} depth */
  const item = ({name, status, attempts, output, error, ...rest}, depth) =>
    milestone(
      {key: name, tone: toneOf(status), depth},
      row(
        h("h3", {}, name),
        badge(status),
        rest.within === "on_failure" && h("small", {}, "on failure"),
        attempts > 1 && h("small", {}, count(attempts, "attempt")),
      ),
      error && h("p.error", {}, prose(error)),
      output !== null && json(output),
      omitted(rest, "output", path`/v1/runs/${id}/steps/${name}/output`),
    );
  // The run lists its steps as they began, which mixes its branches.
  const names = new Set(steps.map(({name}) => name));
  /** @param {Api.StepView} step */
  const holder = ({within}) => (within && within !== "on_failure" && names.has(within) ? within : null);
  /** @param {string | null} name @param {number} depth @returns {import("../core/dom.js").Content[]} */
  const inside = (name, depth) =>
    steps.filter((step) => holder(step) === name).map((step) => [item(step, depth), inside(step.name, depth + 1)]);
  return h("ol.timeline", {}, inside(null, 0));
}
