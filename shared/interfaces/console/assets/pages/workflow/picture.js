// A workflow's triggers and steps, with the health of each.

import {h} from "../../core/dom.js";
import {count} from "../../core/format.js";
import {icon} from "../../parts/icons.js";
import {prose, row} from "../../parts/layout.js";
import {healthOf, triggerLink} from "../../parts/triggers.js";
import {badge, runLink, toneOf} from "../../parts/values.js";

/** @typedef {import("../../core/dom.js").Content} Content */

/** @param {{key: string, drawing: string, title: Content, state?: string, mark?: Content, lines: Content[], below?: Content}} parts */
const node = ({key, drawing, title, state = "", mark, lines, below}) =>
  h(
    "li",
    {key},
    h(
      "div.node",
      {"data-tone": toneOf(state)},
      h("span.tile", {}, icon(drawing)),
      h(
        "div",
        {},
        row(h("strong", {}, title), mark),
        lines.map((line) => line && h("small", {}, line)),
        below,
      ),
    ),
  );

/** @param {string} keyword @param {string | null | undefined} expression */
const clause = (keyword, expression) => expression && [`${keyword} `, h("code", {}, expression)];

/** @param {Api.TriggerOutline} trigger @param {Api.TriggerView} [live] */
const triggerNode = ({name, title, kind, when}, live) =>
  node({
    key: name,
    drawing: kind,
    title: live ? triggerLink(live) : (title ?? name),
    state: live && healthOf(live),
    mark: live && badge(healthOf(live)),
    lines: [
      live && kind !== "webhook" ? live.listens_to : kind,
      clause("when", when),
      live?.problem && h("span.error", {}, prose(live.problem)),
    ],
  });

/** How a step did in these runs. @param {string} name @param {Api.RunView[]} runs */
function record(name, runs) {
  /** @param {string} status */
  const where = (status) =>
    runs.filter(({steps}) => steps.some((step) => step.name === name && step.status === status));
  for (const state of ["failed", "running", "waiting", "succeeded"]) {
    const found = where(state);
    if (found[0]) return {state, mark: runLink(found[0].id, badge(state, `${found.length} ${state}`))};
  }
  return {};
}

/** @param {Api.Outline} outline @param {Api.TriggerView[]} live @param {Api.RunView[]} runs */
export function picture({triggers, steps, on_failure}, live, runs) {
  /** @param {string | null | undefined} name */
  const liveOne = (name) => live.find((it) => it.name === name);
  const starts = triggers.filter(({checkpoint}) => !checkpoint).map((it) => triggerNode(it, liveOne(it.name)));
  /** @param {Api.StepOutline} step */
  const stepNode = ({name, action, subject, on, condition, for_each, inner}) => {
    const checkpoint = action === "wait" && liveOne(subject);
    const what = checkpoint
      ? [
          "wait for ",
          triggerLink(checkpoint),
          healthOf(checkpoint) !== "listening" && [" ", badge(healthOf(checkpoint))],
        ]
      : [action, subject && ` · ${subject}`];
    const lines = [
      [what, on.length > 0 && ` · only for ${on.join(", ")}`],
      clause("if", condition),
      clause("for each of", for_each),
    ];
    const below = inner.map((it) => row(it, record(it, runs).mark));
    return node({
      key: name,
      drawing: action,
      title: name,
      lines,
      below: inner.length > 0 && h("div.inner", {}, below),
      ...record(name, runs),
    });
  };
  return h(
    "div.picture",
    {},
    h("div", {}, h("h3", {}, "When"), h("ul", {"aria-label": "Triggers"}, starts)),
    h(
      "div",
      {},
      h("h3", {}, "Then", runs.length > 0 && h("small", {}, ` in the last ${count(runs.length, "run")}`)),
      h("ol", {"aria-label": "Steps"}, steps.map(stepNode)),
      on_failure.length > 0 && [
        h("h3", {}, "On failure"),
        h("ol", {"aria-label": "Failure handlers"}, on_failure.map(stepNode)),
      ],
    ),
  );
}
