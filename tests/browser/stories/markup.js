// What people and their systems send is shown as text, wherever it turns up.

import assert from "node:assert/strict";
import {DESKTOP, PHONE} from "../browser.js";
import {eventually} from "../server.js";
import {MARKUP} from "../service.js";

/** @param {import("../console.test.js").Scene} scene */
export async function everyPage({visit, server, service}) {
  const {page} = visit;
  await server.call("PUT", "/v1/vars/banner", {value: MARKUP});
  await server.call("PUT", "/v1/connections/marked", {
    app: "gmail",
    client_id: MARKUP,
    client_secret: "dummy-secret",
    base_url: service.url,
  });
  await server.publish({
    name: "marked",
    description: MARKUP,
    triggers: {in: {title: MARKUP, webhook: {provider: "none"}, id: "event.id", when: `event.id != '${MARKUP}'`}},
    steps: [
      {name: "note", log: "{{ event.note }}"},
      {name: "call", http: `${service.url}/refuses`},
    ],
  });
  await server.deliver("marked/in", {id: MARKUP, [MARKUP]: "x".repeat(2000)});
  await server.deliver("marked/in", {id: "M-2", note: MARKUP});
  const run = await eventually(
    "a failed run",
    async () => (await server.call("GET", "/v1/runs?workflow=marked&status=failed")).items[0],
  );
  const [event] = (await server.call("GET", "/v1/events?workflow=marked&outcome=filtered")).items;
  const asked = encodeURIComponent(MARKUP);

  const showingIt = [
    "dashboard",
    "workflows",
    "workflows/marked",
    "workflows/marked/draft",
    "workflows/marked/simulate",
    "workflows/marked/versions",
    "workflows/marked/queue",
    "triggers",
    "triggers/marked/in",
    "runs",
    `runs/${run.id}`,
    "events",
    `events?q=${asked}`,
    `events/${event.id}`,
    `why?id=${asked}`,
    `why?id=${asked}-unknown`,
    "notifications",
    "secrets",
  ];
  const others = ["connections", "agents", "members", "plan", `audit?actor=${asked}`, "audit"];
  for (const address of [...showingIt, ...others]) {
    await visit.open(address);
    if (showingIt.includes(address)) await visit.sees(MARKUP);
    assert.equal(await page.locator("#injected, main img").count(), 0, address);
    for (const size of [PHONE, DESKTOP]) {
      await page.setViewportSize(size);
      await visit.fitsItsWindow();
    }
  }

  await visit.open(`runs/${run.id}`);
  const attempts = page.getByRole("region", {name: "Failed attempts"});
  for (const part of ["Request", "Answer"]) await attempts.getByText(part, {exact: true}).click();
  const [request, answer] = await attempts.locator("pre").allInnerTexts();
  assert(request?.startsWith(`POST ${service.url}/refuses`), request);
  assert(answer?.startsWith("400") && answer.endsWith(MARKUP), answer);
  await page.setViewportSize(PHONE);
  await visit.fitsItsWindow();

  await page.goto(`${server.url}/#/workflows/${asked}`);
  await visit.sees("There is no such page.");
}
