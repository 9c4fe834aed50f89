// One event's way through its trigger, and the control that sends it through again.

import {ApiError, path, post} from "../core/api.js";
import {h} from "../core/dom.js";
import {words} from "../core/format.js";
import {may} from "../core/session.js";
import {button} from "./actions.js";
import {confirmFirst} from "./dialogs.js";
import {icon} from "./icons.js";
import {milestone, prose, row} from "./layout.js";
import {toneOf} from "./values.js";

/** @type {Record<string, string>} */
const VERDICT_TONES = {passed: "good", stopped: "bad", waiting: "busy"};

/** @param {Api.Explanation} explanation */
export function conclusion({event, summary, advice}) {
  const tone = toneOf(event.outcome);
  return h(
    "div.notice",
    {"data-tone": tone},
    icon(tone),
    h("div", {}, h("strong", {}, prose(summary)), advice && h("p", {}, prose(advice))),
  );
}

/** @param {Api.Stage} stage */
function working({expression, reads, result}) {
  const rows = reads.map(({path, value, note}) => [
    h("dt", {}, path),
    h("dd", {}, value, note && h("em", {}, ` ${note}`)),
  ]);
  return h(
    "div.working",
    {},
    h("code", {}, expression),
    h("dl", {}, rows, typeof result === "string" && [h("dt", {}, "gave"), h("dd", {}, h("strong", {}, result))]),
  );
}

/** @param {Api.Explanation} explanation */
export function stageList({stages}) {
  const items = stages.map((stage) =>
    milestone(
      {tone: VERDICT_TONES[stage.verdict] ?? "idle"},
      row(h("h3", {}, words(stage.name)), h("small", {}, words(stage.verdict))),
      h("p", {}, prose(stage.summary)),
      stage.expression && stage.verdict !== "not_reached" && working(stage),
      stage.caveat && h("p.muted", {}, prose(stage.caveat)),
    ),
  );
  return h("ol.timeline", {}, items);
}

/** @param {string} id @param {boolean} force @returns {Promise<string | void>} */
async function replay(id, force) {
  try {
    /** @type {Api.Decision} */
    const {status, reason} = await post(path`/v1/events/${id}/replay`, {force});
    return `Replayed: ${words(status).toLowerCase()}. ${reason ?? ""}`;
  } catch (error) {
    const canForce = !force && error instanceof ApiError && error.status === 409 && error.message.includes("force");
    if (!canForce) throw error;
    confirmFirst("Replay it all the same?", error.message, "Force replay", () => replay(id, true));
  }
}

/** @param {Api.Explanation} explanation */
export const explanationActions = ({event, can_replay}) => [
  event.run && h("a.button", {href: path`#/runs/${event.run}`}, "Open run"),
  can_replay && may("POST /v1/events/{id}/replay") && button("Replay", () => replay(event.id, false), ".primary"),
];
