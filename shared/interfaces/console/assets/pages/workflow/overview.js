// The tab with a workflow's picture, triggers and latest runs.

import {get, getAll, path, post, withQuery} from "../../core/api.js";
import {h} from "../../core/dom.js";
import {card, empty, link, notice} from "../../parts/layout.js";
import {runTable} from "../../parts/runs.js";
import {triggerTable} from "../../parts/triggers.js";
import {picture} from "./picture.js";

const RUNS_COUNTED = 20;
const RUNS_LISTED = 8;

/**
 * The shape of the live version or, if there is none, the draft.
 * @param {Api.WorkflowView} workflow
 * @returns {Promise<Api.Outline>}
 */
export async function outlineOf({name, version}) {
  return post(
    "/v1/outline",
    await get(version ? path`/v1/workflows/${name}/versions/${version}` : path`/v1/workflows/${name}/draft`),
  );
}

/** @param {string} name */
export default function overview(name) {
  /** @type {{at: string, outline: Api.Outline} | undefined} */
  let known;
  return {
    /** @param {Api.WorkflowView} workflow */
    async load(workflow) {
      const at = `${workflow.version} ${workflow.updated_at}`;
      const outline = known?.at === at ? known.outline : outlineOf(workflow);
      const data = await Promise.all([
        outline,
        getAll("/v1/triggers", {workflow: name}),
        get("/v1/runs", {workflow: name, limit: RUNS_COUNTED}),
      ]);
      known = {at, outline: data[0]};
      return data;
    },
    /** @param {[Api.Outline, Api.TriggerView[], Api.Page<Api.RunView>]} data @param {Api.WorkflowView} workflow */
    view([outline, triggers, {items: runs}], {version}) {
      const toDraft = h("a.button", {href: path`#/workflows/${name}/draft`}, "Open the draft");
      const history = [
        link(withQuery("#/events", {workflow: name}), "All events"),
        link(withQuery("#/runs", {workflow: name}), "All runs"),
      ];
      return [
        !version && notice("busy", "This is the draft. Nothing listens until it is published.", toDraft),
        card(
          "",
          picture(
            outline,
            triggers,
            runs.filter((run) => run.version === version),
          ),
        ),
        triggers.length > 0 && card("Triggers", triggerTable(triggers)),
        card(
          "Latest runs",
          runTable(runs.slice(0, RUNS_LISTED)) ??
            empty("runs", "No runs yet", "Send an event to a trigger, or try the draft with Test run."),
          history,
        ),
      ];
    },
  };
}
