// The list of workflows.

import {getAll} from "../core/api.js";
import {card, empty, heading, row, stacked, table, wide} from "../parts/layout.js";
import {ago, workflowLink} from "../parts/values.js";
import {newWorkflowButton} from "./workflow/create.js";
import {pauseButton, stateBadge} from "./workflow/state.js";

/** @param {Api.WorkflowView[]} workflows */
const view = (workflows) => [
  heading("Workflows", {
    about: "Each has one draft, and one live version whose triggers listen.",
    actions: newWorkflowButton(),
  }),
  card(
    "",
    table(workflows, ({name}) => name, {
      Workflow: (it) => wide(stacked(workflowLink(it.name), it.description)),
      State: stateBadge,
      Version: (it) => it.version && stacked(`v${it.version}`, it.draft_changed && "Draft has changes"),
      "Next run": (it) => ago(it.next_at),
      Changed: (it) => ago(it.updated_at),
      Actions: (it) => row(pauseButton(it)),
    }) ??
      empty("workflows", "No workflows yet", "Choose New workflow, or publish a file with `tripline publish FILE`."),
  ),
];

export default () => ({title: "Workflows", load: () => getAll("/v1/workflows"), view});
