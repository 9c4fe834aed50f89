// The console in Chromium, against the real binary. Each story fails on any error in the browser's console.

import assert from "node:assert/strict";
import {after, test} from "node:test";
import {DESKTOP, Visit, launch} from "./browser.js";
import {startServer} from "./server.js";
import {startService} from "./service.js";
import * as authoring from "./stories/authoring.js";
import * as branches from "./stories/branches.js";
import * as connecting from "./stories/connecting.js";
import * as large from "./stories/large.js";
import * as markup from "./stories/markup.js";
import * as operating from "./stories/operating.js";
import * as settings from "./stories/settings.js";

/**
 * @typedef {object} Scene
 * @property {Visit} visit The owner, signed in.
 * @property {Awaited<ReturnType<typeof startServer>>} server
 * @property {Awaited<ReturnType<typeof startService>>} service
 * @property {import("playwright-core").Browser} browser
 */

const [server, service, browser] = await Promise.all([startServer(), startService(), launch()]);
after(() => Promise.all([browser.close(), server.stop(), service.stop()]));

// An event takes 40 seconds to die, so it does that while the other stories run.
await operating.doomAnEvent({server, service});
const visit = await Visit.signIn(browser, server);

/** @param {string} name @param {(scene: Scene) => Promise<void>} play */
const story = (name, play) =>
  test(name, async () => {
    await visit.page.setViewportSize(DESKTOP);
    await visit.open("dashboard");
    await play({visit, server, service, browser});
    visit.hadNoComplaint();
  });

story(
  "a workflow is made, corrected, tested, published, sent events, explained and simulated",
  authoring.fromDraftToWhy,
);
story("the form adds a trigger of each kind", authoring.eachKindOfTrigger);
story("the form of a source or an app asks for what its description says", connecting.describedSources);
story("unsaved text outlives live updates, other pages and someone else's save", authoring.unsavedText);
story("runs are reordered, cancelled and retried", operating.queueAndRetry);
story("steps inside others are indented, and failure handlers are marked", branches.nestedSteps);
story("a workflow is held, and its run then waits out an outage", operating.holdAndOutage);
story("a trigger is switched off, given a new token and reconnected", operating.triggerControls);
story("a workflow is paused on a phone", operating.pauseOnAPhone);
story("a hidden tab asks for nothing", operating.hiddenTab);
story("a page that nobody touches rests, and says so", operating.untouchedPage);
story("variables, secrets, agents and the plan are set, and audited", settings.setUp);
story("choosing another sign-in removes the old credentials", connecting.changeOfSignIn);
story("an edit keeps a credential, or asks for it again", connecting.partialEdit);
story("an API key as the user name works, and no viewer reads it", connecting.keyAsUserName);
story("a viewer is offered no change, and is signed out with their key", settings.viewer);
story("markup stays text on every page, wide or narrow", markup.everyPage);
story("a dead event is replayed", operating.replayTheDead);
story("an output that is too large to show is downloaded", large.downloadAnOutput);

const stack = process.env.TRIPLINE_TEST_STACK;
test("the console loads from the local AWS stack", {skip: !stack && "TRIPLINE_TEST_STACK is not set"}, async () => {
  const visit = await Visit.signIn(browser, JSON.parse(stack ?? ""));
  await visit.sees("Events by outcome");
  await visit.open("workflows");
  await visit.page.reload();
  await visit.button("New workflow").waitFor();
  await visit.page.getByRole("button", {name: "Sign out"}).click();
  await visit.page.getByLabel("Your key").waitFor();
  assert.deepEqual(await visit.page.context().cookies(), []);
  await visit.leave();
});
