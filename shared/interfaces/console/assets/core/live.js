// Keeps the open page's data fresh, while the tab is visible.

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

/** The open page. `body` is null until its first load, and `problem` says why the latest load failed. */
export const shown = {
  subject: "",
  /** The address that `body` was loaded for. */
  hash: "",
  /** @type {(() => import("./dom.js").Content) | null} */
  body: null,
  problem: "",
};

/** @type {Page<any> | null} */
let page = null;
let openedAt = "";
let latest = 0;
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
  if (!loading.still) timer = setTimeout(() => document.hidden || refresh(), rest);
  redraw();
}

/** @param {Page<any> | null} next */
export function show(next) {
  page = next;
  openedAt = location.hash;
  document.title = next ? `${next.title} · tripline` : "tripline";
  return refresh();
}

document.addEventListener("visibilitychange", () => document.hidden || page?.still || refresh());
