// The tab that passes recorded events through the draft.

import {path, post, withQuery} from "../../core/api.js";
import {h} from "../../core/dom.js";
import {clip, count, number} from "../../core/format.js";
import {attemptOnce} from "../../parts/actions.js";
import {select, valuesOf} from "../../parts/fields.js";
import {card, empty, notice, prose, stacked, table} from "../../parts/layout.js";
import {badge, eventLink, shortId} from "../../parts/values.js";
import {draftOf} from "./draft.js";

/** @type {[string, string][]} */
const SPANS = [
  ["30", "Last 30 days"],
  ["7", "Last 7 days"],
  ["1", "Last 24 hours"],
];
const DAY_MS = 86_400_000;

/** @param {{event: string, trigger: string, source_id?: string | null}} row */
const eventCell = ({event, trigger, source_id}) =>
  stacked(eventLink(event, clip(source_id || shortId(event), 60)), trigger);

/** @param {Api.Fate} fate */
const fateCell = ({outcome, reason, bucket}) =>
  stacked(badge(outcome), bucket ? `In a bucket of ${count(bucket.items, "item")}` : prose(reason));

/** @param {Api.Simulation} simulation */
function results({events, changed, unknown, truncated, before, after, runs, changes, unknowns, notes}) {
  if (!events)
    return card(
      "",
      empty("events", "No events to simulate", "Choose a longer span, or come back once the workflow has had some."),
    );
  const scope = truncated ? `the newest ${count(events, "event")}` : count(events, "event");
  const instead = runs.before === runs.after ? "as before" : `instead of ${number(runs.before)}`;
  const summary = unknown
    ? `Of ${scope}, ${number(unknown)} cannot be judged, and may change.${changed ? ` Another ${number(changed)} would.` : ""}`
    : `Of ${scope}, ${changed ? number(changed) : "none"} would change. There would be ${count(runs.after, "run")}, ${instead}.`;
  return [
    notice(changed || unknown ? "warn" : "good", summary),
    notes.map((note) => notice("idle", note)),
    card(
      "Outcomes",
      table(Object.keys({...before, ...after}), String, {
        Outcome: (outcome) => badge(outcome),
        "As it was": (outcome) => number(before[outcome] ?? 0),
        "With the draft": (outcome) => number(after[outcome] ?? 0),
      }),
    ),
    changes.length > 0 &&
      card(
        "What would change",
        table(changes, ({event}) => event, {
          Event: eventCell,
          "As it was": (change) => fateCell(change.before),
          "With the draft": (change) => fateCell(change.after),
        }),
      ),
    unknowns.length > 0 &&
      card(
        "What cannot be told",
        table(unknowns, ({event}) => event, {Event: eventCell, Why: ({reason}) => prose(reason)}),
      ),
  ];
}

/** @param {string} name */
export default function simulate(name) {
  const draft = draftOf(name);
  /** @type {import("../../core/dom.js").Content} */
  let outcome = card(
    "",
    empty(
      "poll",
      "Try the draft on real events",
      "Choose Simulate to see which outcomes it would change. No step runs, and nothing is stored.",
    ),
  );

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (!event.submitter) return;
    const since = new Date(Date.now() - Number(valuesOf(event.target).days) * DAY_MS).toISOString();
    await attemptOnce(event.submitter, async () => {
      outcome = results(await post(withQuery(path`/v1/workflows/${name}/simulate`, {since}), draft.text));
    });
  }

  return {
    load: () => draft.load(),
    view: () => [
      h(
        "form.filters",
        {onsubmit},
        select("days", "Events of the", SPANS),
        h("button.primary", {}, "Simulate"),
        draft.isUnsaved && h("small", {}, "With your unsaved changes"),
      ),
      outcome,
    ],
  };
}
