// Steps inside others, and those that handle a failure.

import assert from "node:assert/strict";
import {PHONE} from "../browser.js";
import {eventually} from "../server.js";

/** @param {import("../console.test.js").Scene} scene */
export async function nestedSteps({visit, server}) {
  const {page} = visit;
  const group = {
    name: "slow",
    steps: [
      {name: "nap", sleep: "1s"},
      {name: "late", log: "late"},
    ],
  };
  await server.publish({
    name: "branches",
    triggers: {go: {manual: {}}},
    steps: [
      {name: "both", parallel: [group, {name: "quick", log: "quick"}]},
      {name: "stop", fail: "no stock"},
    ],
    on_failure: [{name: "undo", log: "{{ error.message }}"}],
  });
  const {run} = await server.call("POST", "/v1/workflows/branches/runs", {});
  await eventually("the run to end", async () => (await server.call("GET", `/v1/runs/${run}`)).finished_at);

  await visit.open(`runs/${run}`);
  const steps = page.getByRole("region", {name: "Steps"});
  await steps.getByRole("listitem").filter({hasText: "undo"}).getByText("on failure").waitFor();
  const drawn = await steps
    .locator("h3")
    .evaluateAll((all) => all.map((it) => ({name: it.textContent, x: it.getBoundingClientRect().x})));
  const columns = [...new Set(drawn.map(({x}) => x))].sort((a, b) => a - b);
  assert.deepEqual(
    drawn.map(({name, x}) => "-".repeat(columns.indexOf(x)) + name),
    ["both", "-slow", "--nap", "--late", "-quick", "stop", "undo"],
  );

  await visit.open("workflows/branches");
  await page.getByRole("list", {name: "Steps"}).getByText("quick").waitFor();
  await page.getByRole("list", {name: "Failure handlers"}).getByText("undo").waitFor();
  await page.setViewportSize(PHONE);
  await visit.fitsItsWindow();
}
