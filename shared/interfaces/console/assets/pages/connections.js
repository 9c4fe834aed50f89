// Connections to other systems.

import {getAll, path, post} from "../core/api.js";
import {may} from "../core/session.js";
import {accessButton, deleteButton, whoMayUse} from "../parts/access.js";
import {button, verdict} from "../parts/actions.js";
import {appTitle, authorise, editConnection, isAuthorisable} from "../parts/connection-form.js";
import {card, empty, heading, prose, row, stacked, table, wide} from "../parts/layout.js";
import {holdButton} from "../parts/receivers.js";
import {badge} from "../parts/values.js";

/** @param {Api.ConnectionView} connection */
function actions(connection) {
  const {name, state} = connection;
  const address = path`/v1/connections/${name}`;
  const mayAuthorise = isAuthorisable(connection) && may("POST /v1/connections/{name}/authorize");
  return row(
    mayAuthorise && button("Authorise", () => authorise(name), state === "ready" ? "" : ".primary"),
    may("POST /v1/connections/{name}/test") && button("Test", async () => verdict(await post(`${address}/test`))),
    may("PUT /v1/connections/{name}") &&
      button(state === "broken" ? "Reconnect" : "Edit", () => editConnection(connection)),
    holdButton("connections", connection),
    may("PUT /v1/connections/{name}/limit") && accessButton(address, connection),
    may("DELETE /v1/connections/{name}") &&
      deleteButton(address, name, "Its triggers stop, and steps that use it fail."),
  );
}

/** @param {Api.ConnectionView[]} connections */
const view = (connections) => [
  heading("Connections", {
    about: "Addresses and credentials, kept out of workflow files.",
    actions: may("PUT /v1/connections/{name}") && button("New connection", () => editConnection(), ".primary"),
  }),
  card(
    "",
    table(connections, ({name}) => name, {
      Connection: ({name, app}) => stacked(name, appTitle(app)),
      Address: ({address}) => wide(address),
      State: ({state, problem, held}) =>
        stacked(
          [state === "unauthorized" ? badge(state, "Not authorised") : badge(state), held && badge("held")],
          problem && prose(problem),
        ),
      "Open to": whoMayUse,
      Actions: actions,
    }) ??
      empty(
        "connections",
        "No connections yet",
        "An admin adds one for each API, app, database or mailbox. A workflow then names it with `connection`.",
      ),
  ),
];

export default () => ({title: "Connections", load: () => getAll("/v1/connections"), view});
