// Paths are from the project's root, where `npm run lint` runs it.

import js from "@eslint/js";
import globals from "globals";

const MARKUP_SINKS = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "createContextualFragment"];

export default [
  js.configs.recommended,
  {
    rules: {
      eqeqeq: "error",
      "prefer-const": "error",
      "no-unused-vars": ["error", {argsIgnorePattern: "^_"}],
      "no-restricted-properties": [
        "error",
        ...MARKUP_SINKS.map((property) => ({property, message: "Build it with `h`."})),
      ],
    },
  },
  {files: ["shared/interfaces/console/**"], languageOptions: {globals: globals.browser}},
  {files: ["tests/browser/**"], languageOptions: {globals: {...globals.node, ...globals.browser}}},
];
