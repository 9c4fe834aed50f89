// Members, their roles, and keys.

import {getAll, path, post, send} from "../core/api.js";
import {h} from "../core/dom.js";
import {words} from "../core/format.js";
import {may, me} from "../core/session.js";
import {deleteButton} from "../parts/access.js";
import {button} from "../parts/actions.js";
import {openDialog, reveal} from "../parts/dialogs.js";
import {input, select} from "../parts/fields.js";
import {card, empty, heading, row, stacked, table} from "../parts/layout.js";
import {ago} from "../parts/values.js";

/** From the least to the most. @type {Record<Api.Role, string>} */
const ROLES = {
  viewer: "Sees everything but the audit log",
  operator: "Also runs, pauses and replays",
  developer: "Also edits and publishes workflows",
  admin: "Also manages members, connections and the plan",
  owner: "May do everything",
};

/** Nobody hands out, or takes away, more than they have. */
const rolesInReach = () => Object.keys(ROLES).slice(0, Object.keys(ROLES).indexOf(me?.role ?? "") + 1);

/** @param {string} role */
const roleField = (role) =>
  select(
    "role",
    "Role",
    rolesInReach().map((it) => [it, words(it)]),
    {value: role, hint: `${ROLES[/** @type {Api.Role} */ (role)]}.`},
  );

/** @param {{name: string, key: string}} answer */
const showKey = ({name, key}) =>
  reveal(`The key for ${name}`, key, "It signs in here, and serves the command line as `TRIPLINE_KEY`.");

const addMember = () =>
  openDialog({
    title: "New member",
    body: ({role = "viewer"}) => [input("name", "Name", {required: true}), roleField(role)],
    verb: "Add member",
    submit: (values) => post("/v1/members", values).then(showKey),
  });

const addKey = () =>
  openDialog({
    title: "New key",
    body: ({holder, role = "viewer"}) => [
      input("name", "Name", {required: true, hint: "What it is for, such as `laptop` or `ci`."}),
      may("POST /v1/members") && select("holder", "Belongs to", {me: "Me", organisation: "The organisation"}),
      holder === "organisation" && roleField(role),
    ],
    verb: "Create key",
    submit: ({name, role}) => post("/v1/keys", {name, role}).then(showKey),
  });

/** @param {Api.MemberView} member */
function memberActions({name, role, created_at}) {
  if (!created_at || !rolesInReach().includes(role)) return null;
  const address = path`/v1/members/${name}`;
  const changeRole = () =>
    openDialog({
      title: `The role of ${name}`,
      body: (values) => roleField(values.role ?? role),
      verb: "Save",
      submit: (values) => send("PUT", address, values),
    });
  return row(
    may("PUT /v1/members/{name}") && button("Change role", changeRole),
    may("DELETE /v1/members/{name}") &&
      deleteButton(
        address,
        name,
        "Their keys stop working, and triggers that run as them stop until they are reassigned.",
        "Remove",
      ),
  );
}

/** @param {Api.KeyView[]} keys */
const keyTable = (keys) =>
  table(keys, ({id}) => id, {
    Key: ({id, name}) => stacked(name, id === me?.key && "You are signed in with it"),
    "Belongs to": ({member}) => member ?? "The organisation",
    Role: ({role}) => words(role),
    Created: ({created_at, created_by}) => stacked(ago(created_at), `by ${created_by}`),
    Actions: ({id, name, role}) =>
      row(
        rolesInReach().includes(role) &&
          deleteButton(path`/v1/keys/${id}`, name, "It stops working at once, here too.", "Revoke"),
      ),
  }) ?? empty("secrets", "No keys yet", "Choose New key to get one for the command line or for CI.");

export default () => ({
  title: "Members and keys",
  load: () => Promise.all([getAll("/v1/members"), getAll("/v1/keys")]),
  /** @param {[Api.MemberView[], Api.KeyView[]]} data */
  view: ([members, keys]) => [
    heading("Members and keys", {about: "Who may do what. A key is shown once, when it is made."}),
    card(
      "Members",
      table(members, ({name}) => name, {
        Member: ({name}) => h("div.named", {}, h("span.avatar", {"aria-hidden": true}, name.charAt(0)), name),
        Role: ({role}) => stacked(words(role), ROLES[role]),
        Added: ({created_at}) => ago(created_at) || "Built in",
        Actions: memberActions,
      }),
      may("POST /v1/members") && button("New member", addMember),
    ),
    card("Keys", keyTable(keys), may("POST /v1/keys") && button("New key", addKey)),
  ],
});
