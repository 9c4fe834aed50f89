// The list of triggers.

import {get, getAll} from "../core/api.js";
import {card, empty, heading} from "../parts/layout.js";
import {choice, filters, pager, workflowChoice} from "../parts/lists.js";
import {triggerTable} from "../parts/triggers.js";

/** @type {Api.TriggerState[]} */
const STATES = ["listening", "stopped", "suspended", "paused", "off", "disabled"];

/** @param {import("../core/routes.js").Place} place */
export default ({query}) => ({
  title: "Triggers",
  load: () => Promise.all([get("/v1/triggers", query), getAll("/v1/workflows")]),
  /** @param {[Api.Page<Api.TriggerView>, Api.WorkflowView[]]} data */
  view: ([{items, next}, workflows]) => [
    heading("Triggers", {about: "What each live workflow listens to."}),
    filters(query, workflowChoice(query, workflows), choice(query, "state", STATES)),
    card("", [
      triggerTable(items) ??
        empty(
          "triggers",
          "No triggers here",
          "A trigger is listed once its workflow is published. Clear any filters, or publish one.",
        ),
      pager(query, next, "Next"),
    ]),
  ],
});
