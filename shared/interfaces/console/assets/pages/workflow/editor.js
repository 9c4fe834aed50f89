// The tab in which the draft is edited, tested and published.

import {get, path, unlessGone} from "../../core/api.js";
import {h} from "../../core/dom.js";
import {may} from "../../core/session.js";
import {attempt, button} from "../../parts/actions.js";
import {confirmFirst} from "../../parts/dialogs.js";
import {icon} from "../../parts/icons.js";
import {card, entry, notice, padded, prose, row, split} from "../../parts/layout.js";
import {stepList} from "../../parts/runs.js";
import {badge, eventLink, runLink} from "../../parts/values.js";
import {code, goTo} from "./code.js";
import {draftOf} from "./draft.js";
import {publishDraft} from "./publish.js";
import {testRun} from "./start.js";
import {addTrigger} from "./trigger-form.js";

/** @typedef {import("./draft.js").Draft} Draft */

/** @param {Draft} draft */
function remarkList({remarks}) {
  if (!remarks) return padded(h("p.muted", {}, "Checking…"));
  const items = remarks.map((remark) => {
    const place = remark.line && [h("button.link", {onclick: () => goTo(remark)}, `Line ${remark.line}`), " "];
    return entry({tone: remark.tone}, h("p", {}, place, prose(remark.message)));
  });
  const allClear = entry({tone: "good"}, h("p", {}, "No mistakes found."));
  return h("ul.entries", {"aria-live": "polite"}, items.length ? items : allClear);
}

/** @param {Api.Decision} decision @param {Api.RunView | null} run */
function trialCard({status, reason, events = []}, run) {
  const why = run ? (run.error?.message ?? run.waiting_for) : reason;
  const body = padded(row(badge(run?.status ?? status)), why && h("p", {}, prose(why)), run && stepList(run));
  return card("Test run", body, run ? runLink(run.id, "Open run") : events[0] && eventLink(events[0], "Explain"));
}

/** @param {Draft} draft @param {Api.WorkflowView} workflow */
function standing({isUnsaved}, {version, draft_changed}) {
  if (isUnsaved) return "Unsaved changes";
  if (!version) return "Saved, not published";
  return draft_changed ? `Saved, differs from v${version}` : `Same as v${version}`;
}

/** @param {Draft} draft @param {Api.WorkflowView} workflow */
function sheet(draft, workflow) {
  const mayEdit = may("PUT /v1/workflows/{workflow}/draft");
  const save = () => draft.save().then(() => "Draft saved.");
  const discard = () =>
    confirmFirst("Discard your changes?", "The editor goes back to the saved draft.", "Discard", () => draft.revert());
  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (!mayEdit || event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    void attempt(save);
  }
  const tools = [
    draft.isUnsaved && button("Discard", discard),
    mayEdit && button([icon("add"), "Add trigger"], () => addTrigger(draft)),
    may("POST /v1/workflows/{workflow}/runs") && button("Test run", () => testRun(draft)),
    mayEdit && button("Save", save),
    may("POST /v1/workflows/{workflow}/publish") && button("Publish", () => publishDraft(draft), ".primary"),
  ];
  return h(
    "section.card",
    {onkeydown},
    h("header", {}, h("span.muted", {}, standing(draft, workflow)), row(tools)),
    code(draft.text, draft.remarks ?? [], mayEdit && ((text) => draft.edit(text))),
  );
}

/** @param {string} name */
export default function editor(name) {
  const draft = draftOf(name);
  return {
    async load() {
      await draft.load();
      return draft.trial?.run ? unlessGone(get(path`/v1/runs/${draft.trial.run}`)) : null;
    },
    /** @param {Api.RunView | null} run @param {Api.WorkflowView} workflow */
    view: (run, workflow) => [
      draft.isOvertaken &&
        notice(
          "warn",
          "Someone has saved this draft since you began. Saving replaces their changes; Discard shows them.",
        ),
      split(
        sheet(draft, workflow),
        card("Checks", remarkList(draft)),
        draft.trial && trialCard(draft.trial, run?.id === draft.trial.run ? run : null),
      ),
    ],
  };
}
