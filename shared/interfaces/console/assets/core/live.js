// Keeps the open page's data fresh while the tab is visible, and less so while nobody touches it.

import {ApiError, messageOf} from "./api.js";

/**
 * @template Data
 * @typedef {object} Page
 * @property {string} title
 * @property {() => Promise<Data>} load
 * @property {(data: Data) => import("./dom.js").Content} view
 * @property {boolean} [still] Loads only when asked, because loading is costly.
 */

const PERIOD_MS = 3000;
const LONGEST_PERIOD_MS = 20_000;
// On AWS each load is billed, so a page that is left open rests for a share of the time since it was last used.
const REST_PER_IDLE = 1 / 20;
const LONGEST_REST_MS = 300_000;

/** The open page. `body` is null until its first load, and `problem` says why the latest load failed. */
export const shown = {
  subject: "",
  /** The address that `body` was loaded for. */
  hash: "",
  /** @type {(() => import("./dom.js").Content) | null} */
  body: null,
  problem: "",
  /** When `body` was loaded, if the next load is far off. */
  restingSince: "",
};

/** @type {Page<any> | null} */
let page = null;
let openedAt = "";
let latest = 0;
let usedAt = Date.now();
/** @type {ReturnType<typeof setTimeout> | undefined} */
let timer;

export const redraw = () => void dispatchEvent(new Event("redraw"));

/** Loads nothing more until the next `refresh`. */
export const hold = () => clearTimeout(timer);

/** Loads the open page again. */
export async function refresh() {
  hold();
  const turn = ++latest;
  const loading = page;
  const {hash} = location;
  // After an action that leads elsewhere, what this page shows may be gone.
  if (!loading || hash !== openedAt) return;
  const began = performance.now();
  try {
    const data = await loading.load();
    if (turn !== latest) return;
    Object.assign(shown, {hash, body: () => loading.view(data), problem: ""});
  } catch (error) {
    if (turn !== latest) return;
    shown.problem = messageOf(error);
    if (error instanceof ApiError && error.status >= 400 && error.status < 429) {
      // Asking again would get the same refusal.
      shown.body = null;
      redraw();
      return;
    }
  }
  // A server that answers slowly is asked less often.
  const rest = Math.min(LONGEST_PERIOD_MS, Math.max(PERIOD_MS, 4 * (performance.now() - began)));
  const idleRest = Math.min(LONGEST_REST_MS, (Date.now() - usedAt) * REST_PER_IDLE);
  shown.restingSince = !loading.still && idleRest > LONGEST_PERIOD_MS ? new Date().toISOString() : "";
  if (!loading.still) timer = setTimeout(() => document.hidden || refresh(), Math.max(rest, idleRest));
  redraw();
}

/** @param {Page<any> | null} next */
export function show(next) {
  page = next;
  usedAt = Date.now();
  openedAt = location.hash;
  document.title = next ? `${next.title} · tripline` : "tripline";
  return refresh();
}

function noteUse() {
  const wasSlowed = (Date.now() - usedAt) * REST_PER_IDLE > PERIOD_MS;
  usedAt = Date.now();
  if (wasSlowed && !page?.still) void refresh();
}

for (const type of ["pointermove", "pointerdown", "keydown", "wheel"]) addEventListener(type, noteUse, {passive: true});

document.addEventListener("visibilitychange", () => {
  usedAt = Date.now();
  if (!document.hidden && !page?.still) void refresh();
});
