// Agents: the machines that watch folders and hotkeys, and run commands.

import {getAll, path, post, send} from "../core/api.js";
import {may} from "../core/session.js";
import {deleteButton} from "../parts/access.js";
import {button} from "../parts/actions.js";
import {confirmFirst, openDialog, reveal} from "../parts/dialogs.js";
import {NAME, input, listOf} from "../parts/fields.js";
import {card, empty, heading, row, stacked, table} from "../parts/layout.js";
import {ago, badge, runLink} from "../parts/values.js";

/** @param {Api.AgentKey} answer */
const showKey = ({name, key}) => reveal(`The key of ${name}`, key, "Give it to `tripline agent` on that machine.");

/** @param {string[]} groups */
const groupsField = (groups) =>
  input("groups", "Groups (optional)", {
    value: groups.join(", "),
    hint: "Separated by commas. A workflow that names a group takes any free agent in it.",
  });

const addAgent = () =>
  openDialog({
    title: "New agent",
    body: () => [input("name", "Name", NAME), groupsField([])],
    verb: "Add agent",
    submit: ({name, groups}) => post("/v1/agents", {name, groups: listOf(groups)}).then(showKey),
  });

/** @param {Api.AgentView} agent */
function actions({name, groups}) {
  const address = path`/v1/agents/${name}`;
  const editGroups = () =>
    openDialog({
      title: `Groups of ${name}`,
      body: () => groupsField(groups),
      verb: "Save",
      submit: (values) => send("PUT", address, {groups: listOf(values.groups)}),
    });
  const replaceKey = () =>
    confirmFirst("Replace the key?", "The agent is refused until it has the new one.", "Replace key", () =>
      post(`${address}/key`).then(showKey),
    );
  return row(
    may("PUT /v1/agents/{name}") && button("Groups", editGroups),
    may("POST /v1/agents/{name}/key") && button("New key", replaceKey),
    may("DELETE /v1/agents/{name}") && deleteButton(address, name, "Its key stops working at once.", "Remove"),
  );
}

/** @param {Api.AgentView[]} agents */
const view = (agents) => [
  heading("Agents", {
    about: "Your machines that watch folders and hotkeys, and run commands.",
    actions: may("POST /v1/agents") && button("New agent", addAgent, ".primary"),
  }),
  card(
    "",
    table(agents, ({name}) => name, {
      Agent: ({name, system}) => stacked(name, system),
      State: ({state, run}) => stacked(badge(state), run && runLink(run)),
      Groups: ({groups}) => groups.join(", "),
      "Last seen": ({seen_at}) => ago(seen_at) || "Never",
      Actions: actions,
    }) ??
      empty("agents", "No agents yet", "An admin adds one to get its key. Then run `tripline agent` on the machine."),
  ),
];

export default () => ({title: "Agents", load: () => getAll("/v1/agents"), view});
