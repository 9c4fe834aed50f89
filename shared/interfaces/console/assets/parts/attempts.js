// A run's failed attempts, each with its request and its answer.

import {h} from "../core/dom.js";
import {count, number} from "../core/format.js";
import {card, milestone, padded, prose, row} from "./layout.js";
import {at} from "./values.js";

/** @param {string} label @param {string} first @param {Api.AttemptRequest | Api.AttemptResponse} message */
function folded(label, first, {headers, body}) {
  const head = Object.entries(headers).map(([name, value]) => `${name}: ${value}`);
  const text = [[first, ...head].join("\n"), body].filter(Boolean).join("\n\n");
  return h("details", {}, h("summary", {}, label), h("pre", {tabindex: 0}, text));
}

/** @param {Api.FailedAttempt} attempt @param {number} index @param {Api.FailedAttempt[]} all */
function item({number: place, step, item, at: time, duration_ms, request, response, error}, index, all) {
  const missing = place - (all[index - 1]?.number ?? 0) - 1;
  return [
    missing > 0 &&
      milestone({key: `before ${place}`, tone: "idle"}, h("p.muted", {}, `${count(missing, "attempt")} not kept`)),
    milestone(
      {key: String(place), tone: "bad"},
      row(
        h("strong", {}, typeof item === "number" ? `${step}, item ${item}` : step),
        h("small", {}, at(time), ` · ${number(duration_ms)} ms`),
      ),
      h("p.error", {}, prose(error)),
      request && folded("Request", `${request.method} ${request.url}`, request),
      response && folded("Answer", String(response.status), response),
    ),
  ];
}

/** @param {Api.FailedAttempt[]} attempts */
export const attemptsCard = (attempts) =>
  attempts.length > 0 && card("Failed attempts", padded(h("ol.timeline", {}, attempts.map(item))));
