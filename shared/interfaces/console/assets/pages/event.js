// One event, explained.

import {get, path} from "../core/api.js";
import {clip, count} from "../core/format.js";
import {conclusion, explanationActions, stageList} from "../parts/explanation.js";
import {card, facts, heading, link, padded, split} from "../parts/layout.js";
import {omitted} from "../parts/omitted.js";
import {at, badge, json, workflowLink} from "../parts/values.js";

/** @param {Api.Explanation} explanation */
function view(explanation) {
  const {event, version} = explanation;
  const details = facts({
    Workflow: [workflowLink(event.workflow), version === "draft" ? ", draft" : `, v${version}`],
    Trigger: event.trigger,
    Received: at(event.received_at),
    Size: count(event.size, "byte"),
    "Came again": event.duplicates > 0 && count(event.duplicates, "time"),
  });
  /** @param {"payload" | "request"} field */
  const shown = (field) => omitted(event, field, path`/v1/events/${event.id}/${field}`) || json(event[field]);
  return [
    heading(clip(event.source_id || "Event", 200), {
      above: [link("#/events", "Events"), ` / ${event.id}`],
      mark: badge(event.outcome),
      actions: explanationActions(explanation),
    }),
    conclusion(explanation),
    split(
      card("Its way through the trigger", padded(stageList(explanation))),
      card("Details", padded(details)),
      card("Payload", padded(shown("payload"))),
      Boolean(event.request || event.omitted?.includes("request")) && card("Request", padded(shown("request"))),
    ),
  ];
}

/** @param {import("../core/routes.js").Place} place */
export default ({names: [id = ""]}) => ({title: "Event", load: () => get(path`/v1/events/${id}/explain`), view});
