// Who may use a secret or a connection, and the button that deletes a thing.

import {getAll, send} from "../core/api.js";
import {button} from "./actions.js";
import {confirmFirst, openDialog, paragraph} from "./dialogs.js";
import {checkbox, select} from "./fields.js";

/** @typedef {{name: string, limited_to?: string[] | null}} Limited */

/** @param {Limited} thing */
export const whoMayUse = ({limited_to}) => (limited_to ? limited_to.join(", ") || "Owners only" : "Everyone");

/** @param {string} address @param {Limited} thing */
export const accessButton = (address, {name, limited_to}) =>
  button("Access", async () => {
    /** @type {[Api.MemberView[], Api.KeyView[]]} */
    const [members, keys] = await Promise.all([getAll("/v1/members"), getAll("/v1/keys")]);
    const organisationKeys = keys.filter(({member}) => !member).map((key) => `key:${key.name}`);
    const users = [...members.map((member) => member.name), ...organisationKeys];
    openDialog({
      title: `Who may use ${name}`,
      body: ({scope = limited_to ? "some" : "all"}) => [
        select("scope", "Allowed", {all: "Everyone", some: "Only those chosen"}, {value: scope}),
        scope === "some" && users.map((user) => checkbox(`user ${user}`, user, limited_to?.includes(user))),
        paragraph("Owners always may. A trigger that runs as someone who may not is stopped until it is reassigned."),
      ],
      verb: "Save",
      submit: (values) =>
        send("PUT", `${address}/limit`, {
          limited_to: values.scope === "all" ? null : users.filter((user) => values[`user ${user}`]),
        }),
    });
  });

/** @param {string} address @param {string} name @param {string} consequence @param {string} verb */
export const deleteButton = (address, name, consequence, verb = "Delete") =>
  button(verb, () => confirmFirst(`${verb} ${name}?`, consequence, verb, () => send("DELETE", address)));
