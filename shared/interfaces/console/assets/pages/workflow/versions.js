// The tab that lists versions, and makes an earlier one live again.

import {get, path} from "../../core/api.js";
import {may} from "../../core/session.js";
import {button} from "../../parts/actions.js";
import {openDialog} from "../../parts/dialogs.js";
import {card, empty, row, table} from "../../parts/layout.js";
import {pager} from "../../parts/lists.js";
import {at, badge} from "../../parts/values.js";
import {code} from "./code.js";
import {publish} from "./publish.js";

/** @param {string} name @param {Api.VersionView} version */
function actions(name, {version, live}) {
  const address = path`/v1/workflows/${name}/versions/${version}`;
  async function view() {
    const source = await get(address);
    openDialog({title: `Version ${version}`, body: () => code(source, [], false)});
  }
  const mayPublish = !live && may("POST /v1/workflows/{workflow}/versions/{version}/publish");
  return row(
    mayPublish && button("Make live", () => publish(`Make version ${version} live?`, `${address}/publish`)),
    button("View", view),
  );
}

/** @param {string} name @param {Record<string, string>} query */
export default (name, query) => ({
  load: () => get(path`/v1/workflows/${name}/versions`, query),
  /** @param {Api.Page<Api.VersionView>} page */
  view: ({items, next}) =>
    card("", [
      table(items, ({version}) => version, {
        Version: ({version, live}) => row(`v${version}`, live && badge("live")),
        Published: ({published_at}) => at(published_at),
        By: ({published_by}) => published_by,
        Actions: (version) => actions(name, version),
      }) ??
        empty(
          "audit",
          "No versions yet",
          "Open the draft and choose Publish. Each publish is kept, and can be made live again.",
        ),
      pager(query, next),
    ]),
});
