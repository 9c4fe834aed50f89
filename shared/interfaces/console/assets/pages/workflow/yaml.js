// Writes YAML, and adds a trigger to a file without touching its other lines.
//
// Invariant: a value that could be misread is written as JSON, which YAML reads the same way.

/** @param {unknown} value @returns {value is Record<string, unknown>} */
const isMap = (value) =>
  typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;

/** Leaves out the fields that were left empty. @param {unknown} value @returns {unknown} */
const filled = (value) =>
  isMap(value)
    ? Object.fromEntries(
        Object.entries(value).flatMap(([key, it]) => (it === "" || it === undefined ? [] : [[key, filled(it)]])),
      )
    : value;

/** @param {unknown} value */
function scalar(value) {
  const isPlain =
    typeof value === "string" && /^[a-z][ -~]*$/i.test(value) && !/: | #|[: ]$|^(true|false|null)$/i.test(value);
  return isPlain ? value : JSON.stringify(value);
}

/** @param {Record<string, unknown>} map @param {string} indent @returns {string} */
export function toYaml(map, indent = "") {
  const entries = Object.entries(/** @type {object} */ (filled(map))).map(([key, value]) => {
    const isBlock = isMap(value) && Object.keys(value).length > 0;
    return `${indent}${scalar(key)}:${isBlock ? `\n${toYaml(value, `${indent}  `)}` : ` ${scalar(value)}\n`}`;
  });
  return entries.join("");
}

/** @param {string} source @param {string} name @param {Record<string, unknown>} trigger */
export function withTrigger(source, name, trigger) {
  const block = /^triggers:[ \t]*(?:#.*)?$((?:\n(?:[ \t].*|#.*|)$)*)/m.exec(source);
  const inBraces = /(?:^triggers|["']triggers["'])\s*:\s*\{/m.exec(source);
  if (inBraces && !block) {
    const end = inBraces.index + inBraces[0].length;
    const comma = source.slice(end).trimStart().startsWith("}") ? "" : ", ";
    return `${source.slice(0, end)}${JSON.stringify(name)}: ${JSON.stringify(filled(trigger))}${comma}${source.slice(end)}`;
  }
  if (!block) return `${source.trimEnd()}\n\n${toYaml({triggers: {[name]: trigger}})}`;
  const lines = block[0].split("\n");
  const indent = lines.map((line) => /^( +)[^\s#]/.exec(line)?.[1]).find(Boolean) ?? "  ";
  // Blank lines and comments at the margin belong to what follows.
  const own = lines.slice(0, Math.max(1, lines.findLastIndex((line) => /^\s+\S/.test(line)) + 1));
  const end = block.index + own.join("\n").length;
  return `${source.slice(0, end)}\n${toYaml({[name]: trigger}, indent).trimEnd()}${source.slice(end)}`;
}
