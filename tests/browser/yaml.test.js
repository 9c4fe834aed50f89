// Adding a trigger to files as people write them.

import assert from "node:assert/strict";
import {test} from "node:test";
import {toYaml, withTrigger} from "../../shared/interfaces/console/assets/pages/workflow/yaml.js";

/** @type {[string, string, string][]} */
const FILES = [
  [
    "a block",
    "triggers:\n  a: {manual: {}}\n\n# next\nsteps: []\n",
    "triggers:\n  a: {manual: {}}\n  b:\n    manual: {}\n\n# next\nsteps: []\n",
  ],
  [
    "a wider indent, last in the file",
    "triggers: # all\n    a:\n        manual: {}",
    "triggers: # all\n    a:\n        manual: {}\n    b:\n      manual: {}",
  ],
  ["an empty block", "triggers:\nsteps: []", "triggers:\n  b:\n    manual: {}\nsteps: []"],
  ["no block", "name: w\n", "name: w\n\ntriggers:\n  b:\n    manual: {}\n"],
  ["empty braces", "triggers: {}\n", 'triggers: {"b": {"manual":{}}}\n'],
  ["JSON", '{"triggers": {"a": {}}}', '{"triggers": {"b": {"manual":{}}, "a": {}}}'],
  [
    "a step that names triggers",
    'steps: [{json: {"triggers": {}}}]\ntriggers:\n',
    'steps: [{json: {"triggers": {}}}]\ntriggers:\n  b:\n    manual: {}\n',
  ],
];

for (const [name, before, after] of FILES) {
  test(`a trigger is added to ${name}`, () => assert.equal(withTrigger(before, "b", {manual: {}, when: ""}), after));
}

test("text that YAML would misread is quoted", () => {
  for (const text of ["a: b", "a #b", "true", "Null", "007", "*.pdf", "{{ x }}", "a\nb: c", "a "]) {
    assert.equal(toYaml({key: text}), `key: ${JSON.stringify(text)}\n`);
  }
  assert.equal(toYaml({when: "event.total > 100"}), "when: event.total > 100\n");
});
