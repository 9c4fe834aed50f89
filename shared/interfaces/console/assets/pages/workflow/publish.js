// Shows what a publish would change, does it, and shows the new addresses and tokens.

import {path, post} from "../../core/api.js";
import {h} from "../../core/dom.js";
import {copyable} from "../../parts/actions.js";
import {openDialog, paragraph, shownOnce} from "../../parts/dialogs.js";
import {facts, notice, prose} from "../../parts/layout.js";

/** @param {Api.Published} published */
const warningsOf = ({warnings}) => warnings.map((warning) => notice("warn", warning));

/** @param {Api.Published} published */
function announce(published) {
  const title = `Version ${published.version} is live`;
  const hooks = Object.entries(published.hooks);
  if (!hooks.length && !published.warnings.length) return `${title}.`;
  const addresses = hooks.map(([name, {url, token}]) => [
    facts({[`Address of ${name}`]: copyable(url)}),
    token && [facts({[`Token of ${name}`]: copyable(token)}), shownOnce()],
  ]);
  return openDialog({title, body: () => [warningsOf(published), addresses]});
}

/** @param {string} title @param {string} address @param {string} [source] @param {() => void} [onPublished] */
export async function publish(title, address, source, onPublished) {
  /** @type {Api.Published} */
  const plan = await post(`${address}?dry_run=true`, source);
  const changes = plan.changes.length
    ? h(
        "ul.changes",
        {},
        plan.changes.map((change) => h("li", {}, prose(change))),
      )
    : paragraph("This is already live, so nothing changes.");
  openDialog({
    title,
    body: () => [changes, warningsOf(plan)],
    verb: "Publish",
    async submit() {
      const published = await post(address, source);
      onPublished?.();
      return announce(published);
    },
  });
}

/** The text itself is sent, so what goes live is what was reviewed. @param {import("./draft.js").Draft} draft */
export function publishDraft(draft) {
  const {name, text} = draft;
  // With no body the API would publish the saved draft.
  if (!text.trim()) throw new Error("The draft is empty.");
  return publish(`Publish ${name}?`, path`/v1/workflows/${name}/publish`, text, () => draft.markSaved(text));
}
