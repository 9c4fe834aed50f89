// Events by hour, as stacked columns.

import {withQuery} from "../core/api.js";
import {h} from "../core/dom.js";
import {number, words} from "../core/format.js";
import {toneOf} from "./values.js";

/** From the bottom of a column to its top. */
const TONES = ["good", "busy", "idle", "warn", "bad"];
const HOUR = new Intl.DateTimeFormat(undefined, {hour: "numeric", minute: "2-digit"});
const HOUR_MS = 3_600_000;

/** @param {Record<string, number>} outcomes */
export const total = (outcomes) => Object.values(outcomes).reduce((sum, events) => sum + events, 0);

/** @param {Record<string, number>} outcomes */
const inOrder = (outcomes) =>
  Object.entries(outcomes).sort(([a], [b]) => TONES.indexOf(toneOf(a)) - TONES.indexOf(toneOf(b)));

/** A round, even number that is no less than `peak`. @param {number} peak */
function ceilingOf(peak) {
  const step = 2 * 10 ** Math.max(0, Math.floor(Math.log10(peak / 2)));
  return Math.max(1, Math.ceil(peak / step)) * step;
}

/** @param {Api.Activity} activity */
export function chart({hours, totals, truncated}) {
  const ceiling = ceilingOf(Math.max(...hours.map(({outcomes}) => total(outcomes))));
  const columns = hours.map(({start, outcomes}, index) => {
    const time = HOUR.format(new Date(start));
    const parts = inOrder(outcomes);
    const title = [time, ...parts.map(([outcome, events]) => `${words(outcome)}: ${number(events)}`)].join("\n");
    const until = new Date(Date.parse(start) + HOUR_MS - 1).toISOString();
    const href = withQuery("#/events", {since: start, until});
    // The legend's links reach the same lists, so the keyboard is spared 24 stops.
    return h(
      "a",
      {key: start, href, title, "aria-label": title, tabindex: -1},
      parts.map(([outcome, events]) =>
        h("i", {key: outcome, "data-tone": toneOf(outcome), "--share": events / ceiling}),
      ),
      index % 6 === 2 && h("small", {}, time),
    );
  });
  const legend = inOrder(totals).map(([outcome, events]) =>
    h(
      "a",
      {key: outcome, href: withQuery("#/events", {outcome}), "data-tone": toneOf(outcome)},
      words(outcome),
      h("strong", {}, number(events)),
    ),
  );
  return h(
    "div.chart",
    {},
    h(
      "div.scale",
      {"aria-hidden": true},
      [ceiling, ceiling / 2, 0].map((mark) => h("small", {}, number(mark))),
    ),
    h("div.columns", {}, columns),
    h(
      "div.legend",
      {},
      legend.length ? legend : "No events in the last 24 hours.",
      truncated && "Some events are not counted.",
    ),
  );
}
