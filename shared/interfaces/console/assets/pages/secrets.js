// Secrets and variables.

import {getAll, path, send} from "../core/api.js";
import {may} from "../core/session.js";
import {accessButton, deleteButton, whoMayUse} from "../parts/access.js";
import {button} from "../parts/actions.js";
import {openDialog} from "../parts/dialogs.js";
import {checkbox, input, readJson, textarea} from "../parts/fields.js";
import {card, empty, heading, row, table} from "../parts/layout.js";
import {ago, preview} from "../parts/values.js";

const CONSEQUENCE = "Workflows that name it fail until it is set again.";

/** @param {string} [name] */
const nameField = (name) => input("name", "Name", {required: true, value: name, readonly: Boolean(name)});

/** @param {string} list @param {string} name @param {unknown} value @param {boolean} isNew */
async function store(list, name, value, isNew) {
  if (isNew && (await getAll(list)).some((it) => it.name === name)) throw new Error(`\`${name}\` is already set.`);
  await send("PUT", list + path`/${name}`, {value});
  return `Saved \`${name}\`.`;
}

/** @param {string} [known] */
const editSecret = (known) =>
  openDialog({
    title: known ? `Replace ${known}` : "New secret",
    body: () => [
      nameField(known),
      textarea("value", "Value", {
        required: true,
        rows: 2,
        "data-masked": true,
        hint: "Nobody can read it back. A line break at its end is left out.",
      }),
    ],
    verb: "Save",
    submit: ({name = "", value = ""}) => store("/v1/secrets", name, value.replace(/\n$/, ""), !known),
  });

/** @param {Api.VarView} [known] */
function editVariable(known) {
  const isJson = known !== undefined && typeof known.value !== "string";
  const text = isJson ? JSON.stringify(known.value, null, 2) : known?.value;
  openDialog({
    title: known ? `Edit ${known.name}` : "New variable",
    body: () => [
      nameField(known?.name),
      textarea("value", "Value", {value: text}),
      checkbox("json", "Read it as JSON: a number, a list or an object", isJson),
    ],
    verb: "Save",
    submit: ({name = "", value, json}) => store("/v1/vars", name, json ? readJson(value, "The value") : value, !known),
  });
}

/** @param {Api.SecretView[]} secrets */
const secretTable = (secrets) =>
  table(secrets, ({name}) => name, {
    Name: ({name}) => name,
    "Open to": whoMayUse,
    Changed: ({updated_at}) => ago(updated_at),
    Actions: (secret) =>
      row(
        may("PUT /v1/secrets/{name}") && button("Replace", () => editSecret(secret.name)),
        may("PUT /v1/secrets/{name}/limit") && accessButton(path`/v1/secrets/${secret.name}`, secret),
        may("DELETE /v1/secrets/{name}") && deleteButton(path`/v1/secrets/${secret.name}`, secret.name, CONSEQUENCE),
      ),
  }) ??
  empty("secrets", "No secrets yet", "Add a token or a signing key, and use it in a request as `{{ secrets.NAME }}`.");

/** @param {Api.VarView[]} variables */
const variableTable = (variables) =>
  table(variables, ({name}) => name, {
    Name: ({name}) => name,
    Value: ({value}) => preview(value, 300),
    Actions: (variable) =>
      row(
        may("PUT /v1/vars/{name}") && button("Edit", () => editVariable(variable)),
        may("DELETE /v1/vars/{name}") && deleteButton(path`/v1/vars/${variable.name}`, variable.name, CONSEQUENCE),
      ),
  }) ??
  empty("log", "No variables yet", "Add what differs between staging and production, and use it as `{{ vars.NAME }}`.");

export default () => ({
  title: "Secrets and variables",
  load: () => Promise.all([getAll("/v1/secrets"), getAll("/v1/vars")]),
  /** @param {[Api.SecretView[], Api.VarView[]]} data */
  view: ([secrets, variables]) => [
    heading("Secrets and variables", {about: "Values that workflows use by name."}),
    card("Secrets", secretTable(secrets), may("PUT /v1/secrets/{name}") && button("New secret", () => editSecret())),
    card(
      "Variables",
      variableTable(variables),
      may("PUT /v1/vars/{name}") && button("New variable", () => editVariable()),
    ),
  ],
});
