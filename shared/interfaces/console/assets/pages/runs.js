// The list of runs.

import {get, getAll} from "../core/api.js";
import {may} from "../core/session.js";
import {button} from "../parts/actions.js";
import {card, empty, heading} from "../parts/layout.js";
import {choice, filters, inBulk, pager, workflowChoice} from "../parts/lists.js";
import {RETRYABLE, runTable} from "../parts/runs.js";

/** @type {Api.Status[]} */
const STATUSES = ["queued", "running", "waiting", "succeeded", "ended", "failed", "cancelled", "dropped"];

/** @param {import("../core/routes.js").Place} place */
export default ({query}) => ({
  title: "Runs",
  load: () => Promise.all([get("/v1/runs", query), getAll("/v1/workflows")]),
  /** @param {[Api.Page<Api.RunView>, Api.WorkflowView[]]} data */
  view: ([{items, next}, workflows]) => [
    heading("Runs", {
      about: "Newest first. Finished runs are kept for 30 days.",
      actions:
        RETRYABLE.includes(query.status ?? "") &&
        may("POST /v1/runs/retry") &&
        button("Retry all", () => inBulk("Retry", "run", "/v1/runs/retry", query)),
    }),
    filters(query, workflowChoice(query, workflows), choice(query, "status", STATUSES)),
    card("", [
      runTable(items) ??
        empty(
          "runs",
          "No runs here",
          "Clear any filters, or open a workflow and choose Run. If an event should have started one, look under Events.",
        ),
      pager(query, next),
    ]),
  ],
});
