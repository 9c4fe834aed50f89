// Receivers that are in trouble, and the control that holds or releases calls.

import {path, post} from "../core/api.js";
import {number} from "../core/format.js";
import {may} from "../core/session.js";
import {button} from "./actions.js";
import {openDialog, paragraph} from "./dialogs.js";
import {input} from "./fields.js";
import {card, prose, stacked, table, wide} from "./layout.js";
import {ago, badge} from "./values.js";

/** @param {"workflows" | "connections"} kind @param {{name: string, held?: boolean}} subject */
export function holdButton(kind, {name, held}) {
  const address = path`/v1/${kind}/${name}`;
  const hold = () => post(`${address}/hold`).then(() => `\`${name}\` is held: events are accepted, and calls wait.`);
  const release = () =>
    openDialog({
      title: `Release ${name}?`,
      body: () => [
        paragraph("Its waiting runs go on, oldest first."),
        input("rate", "At most (optional)", {placeholder: "20/1s"}),
      ],
      verb: "Release",
      submit: ({rate}) => post(`${address}/release`, rate ? {rate} : {}),
    });
  const route = kind === "workflows" ? "POST /v1/workflows/{workflow}/hold" : "POST /v1/connections/{name}/hold";
  return may(route) && (held ? button("Release", release, ".primary") : button("Hold", hold));
}

/** Nothing while all are well. @param {Api.ReceiverView[]} receivers */
export const receiversCard = (receivers) =>
  receivers.length > 0 &&
  card(
    "Receivers in trouble",
    table(receivers, ({kind, name}) => `${kind} ${name}`, {
      Receiver: ({name, error}) => wide(stacked(name, error && prose(error))),
      State: ({state}) => badge(state),
      "Runs waiting": ({waiting}) => number(waiting),
      Since: ({since}) => ago(since),
      "Next try": ({next_try_at}) => ago(next_try_at),
    }),
  );
