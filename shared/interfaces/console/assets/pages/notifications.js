// Notifications, and the webhook that also gets them.

import {get, send} from "../core/api.js";
import {h} from "../core/dom.js";
import {words} from "../core/format.js";
import {may} from "../core/session.js";
import {button} from "../parts/actions.js";
import {openDialog, paragraph} from "../parts/dialogs.js";
import {input, password, select} from "../parts/fields.js";
import {card, empty, heading, prose, row, table, wide} from "../parts/layout.js";
import {pager} from "../parts/lists.js";
import {ago, badge, eventLink, runLink, workflowLink} from "../parts/values.js";

const WEBHOOK = "/v1/notifications/webhook";
/** The state whose colour a kind takes, where it is not a failure. @type {Record<string, string>} */
const LOOKS = {events_returned: "ok", receiver_up: "ok", silent: "warn"};

const editWebhook = () =>
  openDialog({
    title: "Notification webhook",
    body: ({mode = "on"}) => [
      paragraph(
        "Each notification can also go to one URL, with a Standard Webhooks signature. Saving replaces what was set before.",
      ),
      select("mode", "Notifications", {on: "Send them to a URL", off: "Only list them here"}),
      mode === "on" && [
        input("url", "URL", {type: "url", required: true}),
        password("secret", "Signing secret", {required: true}),
      ],
    ],
    verb: "Save",
    submit: ({mode, url, secret}) =>
      (mode === "on" ? send("PUT", WEBHOOK, {url, secret}) : send("DELETE", WEBHOOK)).then(() => "Saved."),
  });

/** @param {import("../core/routes.js").Place} place */
export default ({query}) => ({
  title: "Notifications",
  load: () => get("/v1/notifications", query),
  /** @param {Api.Page<Api.NotificationView>} page */
  view: ({items, next}) => [
    heading("Notifications", {
      about: "Failed runs, receivers that are down, failing sources, silences and limits.",
      actions: may("PUT /v1/notifications/webhook") && button("Set the webhook", editWebhook),
    }),
    card("", [
      table(items, ({id}) => id, {
        Kind: ({kind}) => badge(LOOKS[kind] ?? "failed", words(kind)),
        Message: ({message}) => wide(prose(message)),
        Workflow: ({workflow}) => workflow && h("span.unbroken", {}, workflowLink(workflow)),
        When: ({at}) => ago(at),
        Actions: ({run, event}) => row(run ? runLink(run, "Open run") : event && eventLink(event, "Explain")),
      }) ??
        empty(
          "notifications",
          "Nothing to report",
          "Give a trigger `expect: 1h` to be told here when it falls silent.",
        ),
      pager(query, next),
    ]),
  ],
});
