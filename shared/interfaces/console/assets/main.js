// Starts the console: the session, then the page that the address names.

import {ApiError, messageOf} from "./core/api.js";
import {loadConnectors} from "./core/connectors.js";
import {draw} from "./core/dom.js";
import {redraw, show, shown} from "./core/live.js";
import {findPage, whereabouts} from "./core/routes.js";
import {forgetSession, me, resumeSession} from "./core/session.js";
import {frame, arrive} from "./parts/frame.js";
import {signInForm} from "./parts/sign-in.js";

const root = /** @type {HTMLElement} */ (document.getElementById("app"));

async function navigate() {
  const {hash} = location;
  const {subject} = whereabouts();
  // A change of filter or tab keeps the old view, and the focus, until the new one has come.
  if (subject !== shown.subject) {
    Object.assign(shown, {subject, body: null, problem: ""});
    arrive();
  }
  void show(null);
  redraw();
  if (!me) return;
  try {
    const [page] = await Promise.all([findPage(), loadConnectors()]);
    if (location.hash === hash) await show(page);
  } catch (error) {
    Object.assign(shown, {body: null, problem: messageOf(error)});
    redraw();
  }
}

addEventListener("redraw", () => draw(root, me ? frame(me) : signInForm(navigate)));
addEventListener("hashchange", navigate);
addEventListener("unauthorized", () => {
  if (!me) return;
  forgetSession();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  shown.body = null;
  void navigate();
});

try {
  await resumeSession();
} catch (error) {
  if (error instanceof ApiError && error.status === 401) forgetSession();
}
await navigate();
