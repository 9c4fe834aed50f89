// Line drawings on a grid of 24, by the name of a section, a source, an action or a control.

import {connectors} from "../core/connectors.js";
import {h} from "../core/dom.js";

/** @param {number} x @param {number} y @param {number} r */
const ring = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
const DISC = ring(12, 12, 9);
const CLOCK = `${DISC}M12 7v5l3 2`;
const PLAY = "M7 5v14l12-7z";
const PLUG = "M9 3v5M15 3v5M6 8h12v3a6 6 0 0 1-12 0zM12 17v4";
const FILE = "M6 3h8l5 5v13H6zM14 3v5h5";
const PAUSE = "M9 5v14M15 5v14";
const BOX = "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9";

/** @type {Record<string, string>} */
const DRAWINGS = {
  dashboard: "M4 4h6v9H4zM14 4h6v5h-6zM14 13h6v7h-6zM4 17h6v3H4z",
  workflows: "M3 4h7v6H3zM14 14h7v6h-7zM6.5 10v4a3 3 0 0 0 3 3H14",
  triggers: "M13 3L5 14h6l-1 7 9-11h-7z",
  runs: PLAY,
  events: "M3 12h4l3-7 4 14 3-7h4",
  why: `${DISC}M9.5 9.5a2.5 2.5 0 1 1 3.5 2.3c-.7.4-1 .9-1 1.7M12 16.8v.2`,
  notifications: "M4 17h16l-2-3v-4a6 6 0 0 0-12 0v4zM10 20.5h4",
  connections: PLUG,
  secrets: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
  agents: "M3 5h18v11H3zM8 20h8M12 16v4",
  members: `${ring(9, 8, 3.5)}M2.5 20a6.5 6.5 0 0 1 13 0M16 4.8a3.5 3.5 0 0 1 0 6.4M18.5 15a6.5 6.5 0 0 1 3 5`,
  plan: "M4.5 18a9 9 0 1 1 15 0M12 14l4-5",
  audit: `${FILE}M9 13h7M9 17h5`,
  manual: PLAY,
  webhook: "M3 12h11M10 8l4 4-4 4M14 4h6v16h-6",
  schedule: CLOCK,
  poll: "M20 11a8 8 0 0 0-14.5-3.5M5 3v5h5M4 13a8 8 0 0 0 14.5 3.5M19 21v-5h-5",
  app: PLUG,
  eventbridge: `${ring(5, 12, 2.5)}${ring(18, 5, 2.5)}${ring(18, 19, 2.5)}M7.3 10.8l8.4-4.6M7.3 13.2l8.4 4.6`,
  file: FILE,
  hotkey: "M2 6h20v12H2zM6 10h.1M10 10h.1M14 10h.1M18 10h.1M7 14h10",
  log: "M4 6h16M4 12h16M4 18h10",
  wait: PAUSE,
  sleep: CLOCK,
  end: "M6 6h12v12H6z",
  pause: PAUSE,
  add: "M12 5v14M5 12h14",
  menu: "M4 7h16M4 12h16M4 17h16",
  theme: "M20 14.5A8.5 8.5 0 0 1 9.5 4 8.5 8.5 0 1 0 20 14.5z",
  leave: "M10 4H4v16h6M9 12h12M17 8l4 4-4 4",
  good: `${DISC}M8 12.5l3 3 5-6`,
  bad: `${DISC}M9 9l6 6M15 9l-6 6`,
  warn: "M12 4l9.5 16h-19zM12 10v4M12 17v.2",
  busy: CLOCK,
  idle: `${DISC}M8 12h8`,
};

/** @param {string} name */
const drawing = (name) => DRAWINGS[name] ?? connectors.actions.find((it) => it.name === name)?.icon ?? BOX;

/** @param {string} name */
export const icon = (name) => h("svg.icon", {viewBox: "0 0 24 24", "aria-hidden": true}, h("path", {d: drawing(name)}));

export const brand = () =>
  h("span.brand", {}, h("img", {src: new URL("../logo.svg", import.meta.url).href, alt: ""}), "tripline");
