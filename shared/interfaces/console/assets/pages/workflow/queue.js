// The tab with the runs that wait their turn.

import {get, path, post} from "../../core/api.js";
import {may} from "../../core/session.js";
import {button} from "../../parts/actions.js";
import {card, empty, prose, row, stacked, table, wide} from "../../parts/layout.js";
import {pager} from "../../parts/lists.js";
import {cancelButton} from "../../parts/runs.js";
import {ago, runLink} from "../../parts/values.js";

/** @param {string} name @param {Record<string, string>} query */
export default (name, query) => ({
  load: () => get(path`/v1/workflows/${name}/queue`, query),
  /** @param {Api.Page<Api.RunView>} page */
  view: ({items, next}) =>
    card("", [
      table(items, ({id}) => id, {
        Run: ({id, trigger}) => stacked(runLink(id), trigger),
        "Waits for": ({waiting_for}) => wide(prose(waiting_for ?? "")),
        "Started by": ({started_by}) => started_by.name,
        Queued: ({created_at}) => ago(created_at),
        Actions: (run) =>
          row(
            run !== items[0] &&
              may("POST /v1/runs/{id}/prioritize") &&
              button("Move to front", () => post(path`/v1/runs/${run.id}/prioritize`)),
            cancelButton(run, "Remove"),
          ),
      }) ??
        empty(
          "sleep",
          "Nothing is queued",
          "Runs wait here, next first, when `overlap` limits them or no agent is free.",
        ),
      pager(query, next, "Next"),
    ]),
});
