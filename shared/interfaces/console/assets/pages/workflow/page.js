// One workflow: its heading, and the tab that the address names.

import {get, path, send} from "../../core/api.js";
import {h} from "../../core/dom.js";
import {go} from "../../core/routes.js";
import {may} from "../../core/session.js";
import {button} from "../../parts/actions.js";
import {confirmFirst} from "../../parts/dialogs.js";
import {heading, link, notice} from "../../parts/layout.js";
import {holdButton} from "../../parts/receivers.js";
import {forgetDraft, hasUnsavedText} from "./draft.js";
import editor from "./editor.js";
import overview from "./overview.js";
import queue from "./queue.js";
import simulate from "./simulate.js";
import {runButton} from "./start.js";
import {pauseButton, stateBadge} from "./state.js";
import versions from "./versions.js";

/**
 * @typedef {(name: string, query: Record<string, string>) => {
 *   load: (workflow: Api.WorkflowView) => Promise<unknown>,
 *   view: (data: any, workflow: Api.WorkflowView) => import("../../core/dom.js").Content,
 * }} Tab
 */

/** @type {Map<string, {label: string, open: Tab, needs?: Api.Operation}>} */
const TABS = new Map([
  ["overview", {label: "Overview", open: overview}],
  ["draft", {label: "Draft", open: editor}],
  ["simulate", {label: "Simulate", open: simulate, needs: "POST /v1/workflows/{workflow}/simulate"}],
  ["versions", {label: "Versions", open: versions}],
  ["queue", {label: "Queue", open: queue}],
]);

/** @param {string} name */
function deleteButton(name) {
  async function remove() {
    await send("DELETE", path`/v1/workflows/${name}`);
    forgetDraft(name);
    go("#/workflows");
  }
  const consequence =
    "Its draft, versions and tokens go for good. What it has accepted still finishes, and its history stays.";
  return (
    may("DELETE /v1/workflows/{workflow}") &&
    button("Delete", () => confirmFirst(`Delete ${name}?`, consequence, "Delete", remove))
  );
}

/** @param {Api.WorkflowView} workflow @param {string} current */
function tabs({name, draft_changed}, current) {
  const changed = (draft_changed || hasUnsavedText(name)) && h("i.dot", {title: "Differs from the live version"});
  const links = [...TABS].map(
    ([id, {label, needs}]) =>
      (!needs || may(needs)) &&
      h(
        "a",
        {href: path`#/workflows/${name}/${id}`, "aria-current": id === current ? "page" : null},
        label,
        id === "draft" && changed,
      ),
  );
  return h("nav.tabs", {"aria-label": "Workflow"}, links);
}

/** @param {import("../../core/routes.js").Place} place */
export default function page({names: [name = "", current = "overview"], query}) {
  const tab = TABS.get(current)?.open(name, query);
  if (!tab) throw new Error("There is no such page.");
  return {
    title: name,
    async load() {
      const workflow = await get(path`/v1/workflows/${name}`);
      return [workflow, await tab.load(workflow)];
    },
    /** @param {[Api.WorkflowView, unknown]} data */
    view: ([workflow, data]) => [
      heading(name, {
        above: link("#/workflows", "Workflows"),
        about: workflow.description,
        mark: [stateBadge(workflow), workflow.version && h("span.muted", {}, `v${workflow.version}`)],
        actions: [runButton(workflow), pauseButton(workflow), holdButton("workflows", workflow), deleteButton(name)],
      }),
      workflow.suspended && notice("bad", `${workflow.suspended} Resume subscribes again.`),
      tabs(workflow, current),
      h("div.stack", {key: current}, tab.view(data, workflow)),
    ],
  };
}
