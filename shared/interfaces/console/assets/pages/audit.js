// The audit log.

import {get} from "../core/api.js";
import {h} from "../core/dom.js";
import {input} from "../parts/fields.js";
import {card, empty, heading, table} from "../parts/layout.js";
import {filters, pager} from "../parts/lists.js";
import {at, preview} from "../parts/values.js";

/** @param {import("../core/routes.js").Place} place */
export default ({query}) => ({
  title: "Audit log",
  load: () => get("/v1/audit", query),
  /** @param {Api.Page<Api.AuditEntry>} page */
  view: ({items, next}) => [
    heading("Audit log", {about: "Who changed what, newest first."}),
    filters(
      query,
      input("actor", "Who", {value: query.actor}),
      input("action", "Action", {value: query.action, placeholder: "workflow.published"}),
      input("target", "Target", {value: query.target}),
    ),
    card("", [
      table(items, ({id}) => id, {
        Action: ({action, unconfirmed}) => (unconfirmed ? `${action} (unconfirmed)` : action),
        Target: ({target}) => target,
        Who: ({actor}) => actor,
        Details: ({details}) =>
          Object.keys(details).length > 0 && h("span", {title: JSON.stringify(details)}, preview(details)),
        When: (entry) => at(entry.at),
      }) ??
        empty(
          "audit",
          "No entries here",
          next ? "Choose Older to look further back." : "Clear any filters. Each change is recorded as it is made.",
        ),
      pager(query, next),
    ]),
  ],
});
