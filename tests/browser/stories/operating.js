// Running things from the console.

import assert from "node:assert/strict";
import {PHONE, Visit} from "../browser.js";
import {eventually} from "../server.js";

/** @typedef {import("../console.test.js").Scene} Scene */

const steps = [{name: "note", log: "done"}];

/** @param {Pick<Scene, "server" | "service">} scene */
export async function doomAnEvent({server, service}) {
  const triggers = {in: {webhook: {provider: "none"}, id: "event.id", enrich: {stock: `${service.url}/broken`}}};
  await server.publish({name: "doomed", triggers, steps});
  await server.deliver("doomed/in", {id: "D-1"});
}

/** @param {Scene} scene */
export async function replayTheDead({visit, server, service}) {
  await eventually("the event to die", async () => (await server.call("GET", "/v1/events?outcome=dead")).items[0], 90);
  await visit.page.getByRole("region", {name: "Recent failures"}).getByRole("link", {name: "doomed / in"}).click();
  await visit.page.locator(".heading").getByText("Dead").waitFor();
  service.mend("/broken");
  await visit.button("Replay").click();
  await visit.page.getByRole("link", {name: "Open run"}).click();
  await visit.page.locator(".heading").getByText("Succeeded").waitFor();
}

/** @param {Scene} scene */
export async function queueAndRetry({visit, server, service}) {
  const {page} = visit;
  const work = [
    {name: "nap", if: "event.slow", sleep: "1h"},
    {name: "call", http: `${service.url}/later`},
  ];
  await server.publish({name: "line", triggers: {go: {manual: {}}}, overlap: "queue", steps: work});
  const ids = [];
  for (const slow of [true, false, false])
    ids.push((await server.call("POST", "/v1/workflows/line/runs", {event: {slow}})).run);
  const [sleeper, second, third] = ids;

  await visit.open("workflows/line/queue");
  await visit.button("Move to front", third.slice(-8)).click();
  await page.locator("tbody tr").first().getByText(third.slice(-8)).waitFor();
  await visit.button("Remove", second.slice(-8)).click();
  await visit.submit("Cancel run");
  await visit.open(`runs/${sleeper}`);
  await visit.button("Cancel run").click();
  await visit.submit("Cancel run");

  await visit.open(`runs/${third}`);
  await page.locator(".heading").getByText("Failed").waitFor();
  service.mend("/later");
  await visit.button("Retry").click();
  await visit.submit("Retry");
  await page.locator(".heading").getByText("Succeeded").waitFor();

  await visit.open("runs?workflow=line&status=cancelled");
  await visit.button("Retry all").click();
  await visit.sees("Retry 2 runs?");
  await visit.submit("Retry");
  await visit.sees("No runs here");
}

/** @param {Scene} scene */
export async function holdAndOutage({visit, server, service}) {
  const heading = visit.page.locator(".heading");
  await server.call("PUT", "/v1/connections/depot", {app: "http", base_url: service.url, rate: "9/1s"});
  const call = {name: "call", http: {connection: "depot", url: "/unavailable-depot"}, retry: {delay: "1h"}};
  await server.publish({name: "stock", triggers: {go: {manual: {}}}, steps: [call]});

  await visit.open("workflows/stock");
  await visit.button("Hold").click();
  await heading.getByText("Held").waitFor();
  const {run} = await server.call("POST", "/v1/workflows/stock/runs", {});
  await visit.button("Release").click();
  await visit.submit("Release", {"At most": "5/1s"});

  await visit.open("");
  await visit.page.getByRole("region", {name: "Receivers in trouble"}).getByText("Down").waitFor();
  await visit.open("connections");
  await visit.button("Edit", "depot").click();
  await visit.submit("Save", {"Calls at once": "2"});
  const {rate, concurrency} = await server.call("GET", "/v1/connections/depot");
  assert.deepEqual([rate, concurrency], ["9/1s", 2]);

  service.mend("/unavailable-depot");
  await visit.open(`runs/${run}`);
  await visit.button("Try now").click();
  await heading.getByText("Succeeded").waitFor();
}

/** @param {Scene} scene */
export async function triggerControls({visit, server, service}) {
  service.mend("/rows");
  await server.call("PUT", "/v1/connections/desk", {app: "http", base_url: service.url});
  const triggers = {hook: {webhook: {}}, rows: {poll: {http: {connection: "desk", url: "/rows"}}}};
  const {hooks} = await server.publish({name: "desk", triggers, steps});
  await server.call("DELETE", "/v1/connections/desk");

  await visit.page.reload();
  await visit.page.getByRole("region", {name: "Needs attention"}).getByRole("button", {name: "Reconnect"}).click();
  await visit.submit("Save", {"Base URL": service.url, "Sign-in": "Token", Token: "dummy-token"});
  await visit.open("triggers?workflow=desk");
  await visit.button("Check now").waitFor();

  await visit.button("New token").click();
  await visit.submit("Replace token");
  const token = await visit.dialog.locator(".copyable code").innerText();
  await visit.submit("Done");
  assert.equal((await server.deliver("desk/hook", {}, hooks.hook.token)).status, 404);
  assert.equal((await server.deliver("desk/hook", {}, token)).status, 202);
  await visit.page.getByRole("switch", {name: "desk/hook is active", checked: true}).press("Space");
  await visit.page.getByRole("switch", {name: "desk/hook is active", checked: false}).waitFor();
  assert.equal((await server.deliver("desk/hook", {}, token)).status, 409);

  await visit.open("connections");
  await visit.button("Edit", "desk").click();
  await visit.submit("Save");
  assert.deepEqual((await server.call("GET", "/v1/connections/desk")).credentials, ["token"]);
}

/** @param {Scene} scene */
export async function pauseOnAPhone({visit, server}) {
  const {page} = visit;
  await server.publish({name: "pocket", triggers: {in: {webhook: {provider: "none"}}}, steps});
  await page.setViewportSize(PHONE);
  await page.getByRole("button", {name: "Menu"}).click();
  await page.getByRole("link", {name: "Workflows"}).click();
  await page.getByRole("link", {name: "pocket"}).click();
  await page.getByRole("heading", {name: "pocket"}).waitFor();
  await visit.button("Pause").click();
  await visit.button("Resume").waitFor();
  await visit.fitsItsWindow();
  assert.equal((await server.deliver("pocket/in", {})).status, 409);
  await visit.button("Resume").click();
  await visit.button("Pause").waitFor();
  assert.equal((await server.deliver("pocket/in", {})).status, 202);
}

/** @param {Scene} scene */
export async function hiddenTab({browser, server}) {
  const visit = await Visit.signIn(browser, server);
  const {page} = visit;
  await page.clock.install();
  await visit.open("plan");
  // A headless browser has no tab to hide this one behind.
  const setHidden = (/** @type {boolean} */ isHidden) =>
    page.evaluate((value) => {
      Object.defineProperty(document, "hidden", {value, configurable: true});
      document.dispatchEvent(new Event("visibilitychange"));
    }, isHidden);
  await setHidden(true);
  let requests = 0;
  page.on("request", () => requests++);
  await page.clock.runFor(30_000);
  const oneLoad = [/\/v1\/usage/, /\/v1\/plan/].map((address) => page.waitForResponse(address));
  await Promise.all([...oneLoad, setHidden(false)]);
  assert.equal(requests, oneLoad.length);
  await visit.leave();
}

/** @param {Scene} scene */
export async function untouchedPage({browser, server}) {
  const visit = await Visit.signIn(browser, server);
  const {page} = visit;
  await page.clock.install();
  await visit.open("plan");
  await page.clock.fastForward("02:00:00");
  await visit.sees("Move the pointer");
  let requests = 0;
  page.on("request", () => requests++);
  await page.clock.runFor(240_000);
  await page.mouse.move(5, 5);
  await page.getByText("Move the pointer").waitFor({state: "detached"});
  assert.equal(requests, 2, "one load of the page");
  await visit.leave();
}
