// What became of an id or, if it never arrived, what may have kept it out.

import {get} from "../core/api.js";
import {h} from "../core/dom.js";
import {conclusion, explanationActions, stageList} from "../parts/explanation.js";
import {card, empty, heading, padded, prose, stacked, table, wide} from "../parts/layout.js";
import {pager} from "../parts/lists.js";
import {triggerLink} from "../parts/triggers.js";
import {at, eventLink, workflowLink} from "../parts/values.js";
import {whyForm} from "../parts/why-form.js";

/** @param {Api.Explanation} explanation */
function found(explanation) {
  const {id, workflow, trigger, received_at} = explanation.event;
  const actions = [eventLink(id, at(received_at)), explanationActions(explanation)];
  return h(
    "div",
    {key: id},
    card(`${workflow} / ${trigger}`, padded(conclusion(explanation), stageList(explanation)), actions),
  );
}

/** @param {Api.Clue[]} clues */
const clueTable = (clues) =>
  table(clues, () => undefined, {
    Where: (clue) =>
      clue.trigger
        ? stacked(triggerLink({workflow: clue.workflow, name: clue.trigger}), clue.workflow)
        : workflowLink(clue.workflow),
    What: (clue) => wide(stacked(prose(clue.message), clue.advice && prose(clue.advice))),
    When: (clue) => at(clue.at),
  });

/** @param {import("../core/routes.js").Place} place */
export default ({query}) => ({
  title: "Why didn't it run?",
  still: true,
  load: async () => (query.id ? get("/v1/why", query) : null),
  /** @param {Api.Why | null} why */
  view: (why) => [
    heading("Why didn't it run?", {
      about: "Give the id that the sender knows it by, an event's id, or text from its payload.",
    }),
    whyForm(query.id),
    why
      ? [
          h("p", {role: "status"}, prose(why.summary)),
          why.items.map(found),
          why.clues.length > 0 &&
            card(`What may have kept ${why.items.length ? "another delivery" : "it"} out`, clueTable(why.clues)),
          pager(query, why.next, "Look further back"),
        ]
      : card(
          "",
          empty(
            "why",
            "Ask about an order, a ticket or a mail",
            "You get each stage that it met, the values that were read, and what to do next.",
          ),
        ),
  ],
});
