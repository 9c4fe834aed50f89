// The form that writes a new trigger into the draft's text.

import {getAll, post} from "../../core/api.js";
import {openDialog} from "../../parts/dialogs.js";
import {NAME, input, select} from "../../parts/fields.js";
import {mistakeInWords} from "./draft.js";
import {SOURCES} from "./sources.js";
import {withTrigger} from "./yaml.js";

/** @param {string} source */
const mistakesIn = async (source) =>
  /** @type {Api.Outline} */ (await post("/v1/outline", source)).errors.map(mistakeInWords);

/** @param {import("./draft.js").Draft} draft */
export async function addTrigger(draft) {
  const [apps, connections, agents] = await Promise.all([
    getAll("/v1/apps"),
    getAll("/v1/connections"),
    getAll("/v1/agents"),
  ]);
  const stack = {apps, connections, agents};

  /** @param {import("../../parts/fields.js").Values} values */
  function body(values) {
    const {source = "webhook"} = values;
    const hasPayload = !["manual", "schedule", "hotkey"].includes(source);
    return [
      input("name", "Name", NAME),
      select(
        "source",
        "Source",
        Object.entries(SOURCES).map(([name, {label}]) => [name, label]),
      ),
      SOURCES[source]?.fields(values, stack),
      hasPayload && [
        input("when", "Only when (optional)", {placeholder: "event.total > 100"}),
        input("id", "Id (optional)", {
          placeholder: "event.orderNo",
          hint: "Each id starts at most one run, however often it comes.",
        }),
      ],
    ];
  }

  /** @param {import("../../parts/fields.js").Values} values */
  async function submit(values) {
    const {name = "", source = "", items, id, when} = values;
    const text = withTrigger(draft.text, name, {[source]: SOURCES[source]?.write(values, stack), items, id, when});
    const [before, after] = await Promise.all([mistakesIn(draft.text), mistakesIn(text)]);
    const added = after.filter((mistake) => !before.includes(mistake));
    if (added.length) throw new Error(added.join("\n"));
    draft.edit(text);
    return `Added \`${name}\`. It listens once you publish.`;
  }

  openDialog({title: "New trigger", body, verb: "Add to the draft", submit});
}
