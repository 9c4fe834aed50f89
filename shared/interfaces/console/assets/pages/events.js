// The list of events, and the search through their payloads.

import {get, getAll} from "../core/api.js";
import {clip, count} from "../core/format.js";
import {may} from "../core/session.js";
import {button} from "../parts/actions.js";
import {input} from "../parts/fields.js";
import {card, empty, heading, prose, row, stacked, table, wide} from "../parts/layout.js";
import {choice, filters, inBulk, pager, workflowChoice} from "../parts/lists.js";
import {ago, badge, eventLink, preview, runLink, shortId} from "../parts/values.js";
import {whyForm} from "../parts/why-form.js";

/** @type {Api.Outcome[]} */
const REPLAYABLE = ["filtered", "skipped", "paused", "too_large", "dropped", "limit_reached", "dead", "no_listener"];
/** @type {Api.Outcome[]} */
const OUTCOMES = ["started", "queued", "collected", "resumed", "failed", "error", ...REPLAYABLE];

/** @param {Api.Page<Api.EventView>} page */
const eventTable = ({items, next}) =>
  table(items, ({id}) => id, {
    Event: (it) =>
      stacked(eventLink(it.id, clip(it.source_id || shortId(it.id), 60)), `${it.workflow} / ${it.trigger}`),
    Outcome: (it) => wide(stacked(badge(it.outcome), it.outcome !== "started" && prose(it.reason))),
    Payload: (it) => (it.omitted?.includes("payload") ? "Too large to show here" : preview(it.payload)),
    Received: (it) => stacked(ago(it.received_at), it.duplicates > 0 && count(it.duplicates, "duplicate")),
    Actions: (it) => row(it.run ? runLink(it.run, "Open run") : eventLink(it.id, "Explain")),
  }) ??
  (next
    ? empty("events", "Nothing among the newest events", "A search reads one stretch at a time. Choose Older to go on.")
    : empty(
        "events",
        "No events here",
        "Clear any filters, or send something to a trigger. Each event is listed, whether or not it starts a run.",
      ));

/** @param {import("../core/routes.js").Place} place */
export default ({query}) => ({
  title: "Events",
  still: Boolean(query.q),
  load: () => Promise.all([get("/v1/events", query), getAll("/v1/workflows")]),
  /** @param {[Api.Page<Api.EventView>, Api.WorkflowView[]]} data */
  view([page, workflows]) {
    const mayReplay = REPLAYABLE.some((outcome) => outcome === query.outcome) && may("POST /v1/events/replay");
    const replayAll = mayReplay && button("Replay all", () => inBulk("Replay", "event", "/v1/events/replay", query));
    return [
      heading("Events", {about: "Everything that arrived in the last 30 days.", actions: [replayAll, whyForm()]}),
      filters(
        query,
        input("q", "Search payloads", {type: "search", value: query.q}),
        workflowChoice(query, workflows),
        choice(query, "outcome", OUTCOMES),
      ),
      card("", [eventTable(page), pager(query, page.next)]),
    ];
  },
});
