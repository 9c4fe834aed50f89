// Starts a run by hand, on the live version or on the draft.

import {path, post} from "../../core/api.js";
import {go} from "../../core/routes.js";
import {may} from "../../core/session.js";
import {button} from "../../parts/actions.js";
import {openDialog, paragraph} from "../../parts/dialogs.js";
import {readJson, select, textarea} from "../../parts/fields.js";
import {icon} from "../../parts/icons.js";
import {outlineOf} from "./overview.js";

/** The last sample for each workflow, since it is usually tried again. @type {Map<string, Record<string, string>>} */
const samples = new Map();

/**
 * @param {string} name
 * @param {Api.Outline} outline
 * @param {boolean} draft
 * @param {(decision: Api.Decision) => unknown} then
 */
function askForSample(name, {triggers}, draft, then) {
  const startable = triggers.filter(({checkpoint, enabled}) => enabled && !checkpoint);
  if (!startable.length) throw new Error("It has no enabled trigger to start from.");
  const last = samples.get(name) ?? {};
  const trigger = (startable.find((it) => it.name === last.trigger) ?? startable[0])?.name;
  openDialog({
    title: draft ? "Test the draft" : `Run ${name}`,
    body: () => [
      select(
        "trigger",
        "Trigger",
        startable.map((it) => [it.name, `${it.title ?? it.name} (${it.kind})`]),
        {value: trigger},
      ),
      textarea("event", "Sample event", {
        rows: 6,
        value: last.event,
        placeholder: "{}",
        hint: "JSON. It passes `enrich`, `when` and `select`.",
      }),
      textarea("inputs", "Inputs (optional)", {rows: 2, value: last.inputs, placeholder: "{}"}),
      paragraph("The steps really run."),
    ],
    verb: "Start run",
    async submit(values) {
      samples.set(name, values);
      const sample = {event: readJson(values.event, "The sample event"), inputs: readJson(values.inputs, "The inputs")};
      return then(await post(path`/v1/workflows/${name}/runs`, {trigger: values.trigger, draft, ...sample}));
    },
  });
}

/** @param {import("./draft.js").Draft} draft */
export async function testRun(draft) {
  if (draft.isUnsaved) await draft.save();
  askForSample(draft.name, await post("/v1/outline", draft.base), true, (decision) => void (draft.trial = decision));
}

/** @param {Api.Decision} decision */
function follow({status, run, events = []}) {
  if (status === "accepted") return "Accepted. It shows under Events once it is decided.";
  return go(run ? path`#/runs/${run}` : path`#/events/${events[0] ?? ""}`);
}

/** @param {Api.WorkflowView} workflow */
export const runButton = (workflow) =>
  workflow.version &&
  may("POST /v1/workflows/{workflow}/runs") &&
  button([icon("runs"), "Run"], async () => askForSample(workflow.name, await outlineOf(workflow), false, follow));
