// Starts a new workflow, as a draft.

import {getAll, path, send} from "../../core/api.js";
import {go} from "../../core/routes.js";
import {may} from "../../core/session.js";
import {button} from "../../parts/actions.js";
import {openDialog} from "../../parts/dialogs.js";
import {NAME, input} from "../../parts/fields.js";
import {icon} from "../../parts/icons.js";
import {toYaml} from "./yaml.js";

const STEPS = 'steps:\n  - name: note\n    log: "Received {{ event }}"\n';

/** @param {import("../../parts/fields.js").Values} values */
async function submit({name = "", description}) {
  // Saving would replace the draft of a workflow that has this name.
  if ((await getAll("/v1/workflows")).some((it) => it.name === name))
    throw new Error(`There is already a workflow named \`${name}\`.`);
  const source = [toYaml({name, description}), toYaml({triggers: {"by-hand": {manual: {}}}}), STEPS].join("\n");
  await send("PUT", path`/v1/workflows/${name}/draft`, source);
  go(path`#/workflows/${name}/draft`);
}

export function newWorkflowButton() {
  const body = () => [input("name", "Name", NAME), input("description", "Description (optional)")];
  const open = () => openDialog({title: "New workflow", body, verb: "Create draft", submit});
  return may("PUT /v1/workflows/{workflow}/draft") && button([icon("add"), "New workflow"], open, ".primary");
}
