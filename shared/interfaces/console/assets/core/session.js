// Who is signed in, and what their role allows. The key is sent once and never kept.

import {get, post, send} from "./api.js";
import {hold, show} from "./live.js";

// The cookie is hidden from scripts, so this says whether it is worth asking.
const HINT = "tripline.signed-in";

/** @type {Api.Me | null} */
export let me = null;

export async function resumeSession() {
  if (localStorage.getItem(HINT)) me = await get("/v1/me");
}

/** @param {string} key */
export async function signIn(key) {
  me = await post("/v1/session", {key});
  localStorage.setItem(HINT, "yes");
}

export function forgetSession() {
  me = null;
  localStorage.removeItem(HINT);
}

export async function signOut() {
  hold();
  await send("DELETE", "/v1/session");
  forgetSession();
  await show(null);
  // Nothing that the last person saw or typed stays in memory.
  location.reload();
}

/** Only decides what is offered: the API enforces roles. @param {Api.Operation} operation */
export const may = (operation) => me?.allowed.includes(operation) ?? false;
