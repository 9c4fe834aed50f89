// The table of triggers, and the controls of one.

import {getAll, path, post} from "../core/api.js";
import {h} from "../core/dom.js";
import {count, number} from "../core/format.js";
import {may} from "../core/session.js";
import {button, toggle, verdict} from "./actions.js";
import {editConnection} from "./connection-form.js";
import {confirmFirst, openDialog, paragraph, reveal} from "./dialogs.js";
import {select} from "./fields.js";
import {icon} from "./icons.js";
import {link, prose, row, stacked, table, wide} from "./layout.js";
import {ago, badge, eventLink, runLink, workflowLink} from "./values.js";

/** @param {Api.TriggerView} trigger @param {string} action */
export const triggerAddress = ({workflow, name}, action) => path`/v1/workflows/${workflow}/triggers/${name}/${action}`;

/**
 * @param {Pick<Api.TriggerView, "workflow" | "name" | "title">} trigger
 * @param {import("../core/dom.js").Content} label
 */
export const triggerLink = ({workflow, name, title}, label = title ?? name) =>
  link(path`#/triggers/${workflow}/${name}`, label);

/** @param {Api.TriggerView} trigger */
export const healthOf = ({state, problem}) => (state === "listening" && problem ? "problem" : state);

/** @param {Api.TriggerView} trigger */
export function activeSwitch(trigger) {
  const isOn = trigger.state !== "off" && trigger.state !== "disabled";
  const maySwitch = trigger.state !== "disabled" && may("POST /v1/workflows/{workflow}/triggers/{trigger}/off");
  const flip = () => post(triggerAddress(trigger, isOn ? "off" : "on"));
  return toggle(`${trigger.workflow}/${trigger.name} is active`, isOn, maySwitch && flip);
}

/** @param {Api.TriggerView} trigger */
export function tokenButton(trigger) {
  async function rotate() {
    const {token} = await post(triggerAddress(trigger, "token"));
    reveal("The new token", token, "Send it as `X-Tripline-Token`, as `Authorization: Bearer` or as `?token=`.");
  }
  const consequence = `The present token of \`${trigger.name}\` stops working at once. Its senders are refused until they have the new one.`;
  const ask = () => confirmFirst("Replace the token?", consequence, "Replace token", rotate);
  return trigger.has_token && may("POST /v1/workflows/{workflow}/triggers/{trigger}/token") && button("New token", ask);
}

/** @param {Api.TriggerView} trigger */
export const checkButton = (trigger) =>
  ["poll", "app", "eventbridge"].includes(trigger.kind) &&
  trigger.state === "listening" &&
  may("POST /v1/workflows/{workflow}/triggers/{trigger}/check") &&
  button("Check now", async () => verdict(await post(triggerAddress(trigger, "check"))));

/** @param {Api.TriggerView} trigger */
export function reassignButton(trigger) {
  async function open() {
    /** @type {Api.MemberView[]} */
    const members = await getAll("/v1/members");
    openDialog({
      title: `Reassign ${trigger.name}`,
      body: () => [
        paragraph(
          `It runs as \`${trigger.run_as}\`. Choose someone who may use the workflow's secrets and connections.`,
        ),
        select(
          "run_as",
          "Run as",
          members.map(({name}) => name),
        ),
      ],
      verb: "Reassign",
      submit: (values) => post(triggerAddress(trigger, "reassign"), values),
    });
  }
  return may("POST /v1/workflows/{workflow}/triggers/{trigger}/reassign") && button("Reassign", open);
}

/** @param {string} from The public URL that a hook delivers to. */
function moveHooksButton(from) {
  async function move() {
    /** @type {Api.HooksMoving} */
    const {hooks, public_url} = await post("/v1/hooks/move");
    return `Moving ${count(hooks, "hook")} to ${public_url}.`;
  }
  const warning = `The server at ${from} will get no more events from its apps. Do not do this on a copy of it.`;
  const ask = () => confirmFirst("Move the apps' hooks here?", warning, "Move hooks", move);
  return may("POST /v1/hooks/move") && button("Move hooks", ask);
}

/** The control that brings a trigger back that hears nothing. @param {Api.TriggerView} trigger */
export function cureButton(trigger) {
  const {workflow, state, problem, connection} = trigger;
  if (state === "suspended") {
    return (
      may("POST /v1/workflows/{workflow}/resume") &&
      button("Resume", () => post(path`/v1/workflows/${workflow}/resume`))
    );
  }
  if (state !== "stopped") return trigger.delivers_to ? moveHooksButton(trigger.delivers_to) : null;
  if (!connection || problem?.includes("reassign")) return reassignButton(trigger);
  const reconnect = async () =>
    editConnection((await getAll("/v1/connections")).find(({name}) => name === connection) ?? {name: connection});
  return may("PUT /v1/connections/{name}") && button("Reconnect", reconnect);
}

/** @param {Api.TriggerView} trigger */
export function lastEvent({last_event: event}) {
  if (!event) return h("span.muted", {}, "None yet");
  return stacked(eventLink(event.id, badge(event.outcome)), [
    ago(event.at),
    event.run && [" · ", runLink(event.run, "run")],
  ]);
}

/** @param {Api.TriggerView[]} triggers */
export const triggerTable = (triggers) =>
  table(triggers, ({workflow, name}) => `${workflow}/${name}`, {
    Trigger: (it) =>
      h(
        "div.named",
        {},
        h("span.tile", {title: it.kind}, icon(it.kind)),
        stacked(triggerLink(it), [workflowLink(it.workflow), it.checkpoint && " · checkpoint"]),
      ),
    "Listens to": (it) => wide(stacked(it.listens_to.replace(location.origin, ""), it.agent && `on agent ${it.agent}`)),
    State: (it) => stacked(badge(healthOf(it)), it.problem && triggerLink(it, prose(it.problem))),
    "Last event": lastEvent,
    Runs: (it) =>
      stacked(
        number(it.runs),
        it.waiting > 0 && link(path`#/workflows/${it.workflow}/queue`, `${number(it.waiting)} queued`),
      ),
    Next: (it) => it.state === "listening" && ago(it.next_at),
    Active: activeSwitch,
    Actions: (it) => row(cureButton(it) || [checkButton(it), tokenButton(it)]),
  });
