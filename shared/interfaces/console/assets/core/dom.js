// Describes the page as a tree, and brings the document in line with it.
//
// Invariant: strings become text nodes and attribute values, never markup. An element that is still described is
// changed in place, so focus, scroll and typed text outlive a redraw.

/**
 * `onclick` and the like are listeners, `key` identifies an element among its siblings, and `--name` sets a
 * style variable. Anything else is an attribute.
 * @typedef {Record<string, unknown>} Props
 * @typedef {{selector: string, props: Props, children: Part[]}} Tree
 * @typedef {Tree | string} Part
 * @typedef {Tree | string | number | false | null | undefined | Content[]} Content
 */

const SVG = "http://www.w3.org/2000/svg";
/** @type {WeakMap<Node, Part>} */
const drawn = new WeakMap();

/** @param {Content} content @returns {Part[]} */
function flatten(content) {
  if (Array.isArray(content)) return content.flatMap(flatten);
  // An empty place is kept, so that its siblings keep their positions when it fills.
  if (content === false || content === null || content === undefined) return [""];
  return [typeof content === "number" ? String(content) : content];
}

/**
 * @param {string} selector A tag and its classes, such as `button.primary`.
 * @param {Props} props
 * @param {Content[]} children
 * @returns {Tree}
 */
export function h(selector, props = {}, ...children) {
  return {selector, props, children: flatten(children)};
}

/** @param {Event} event */
function dispatch(event) {
  const tree = drawn.get(/** @type {Node} */ (event.currentTarget));
  const listener = typeof tree === "object" && tree.props[`on${event.type}`];
  if (typeof listener === "function") listener(event);
}

/** @param {HTMLElement} element @param {string} name @param {unknown} value */
function setProp(element, name, value) {
  if (name === "key") return;
  const isAbsent = value === undefined || value === null || (value === false && !name.startsWith("aria-"));
  if (name.startsWith("on")) element.addEventListener(name.slice(2), dispatch);
  else if (name.startsWith("--")) element.style.setProperty(name, String(value));
  else if (name === "value" && "form" in element && "value" in element && element.localName !== "option") {
    // Writing the text that is already there would cost the field its undo history.
    if (element.value !== value) element.value = value ?? "";
  } else if (name === "checked" && "checked" in element) element.checked = value;
  else if (isAbsent) element.removeAttribute(name);
  else element.setAttribute(name, String(value));
}

/** @param {Element} parent @param {Part} part @returns {ChildNode} */
function create(parent, part) {
  if (typeof part === "string") return document.createTextNode(part);
  const [tag = "", ...classes] = part.selector.split(".");
  const isDrawing = tag === "svg" || parent.namespaceURI === SVG;
  const element = isDrawing ? document.createElementNS(SVG, tag) : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  return element;
}

/** @param {ChildNode} node @param {Part} part */
function update(node, part) {
  const before = drawn.get(node);
  drawn.set(node, part);
  if (before === part) return;
  if (typeof part === "string") {
    node.nodeValue = part;
    return;
  }
  const element = /** @type {HTMLElement} */ (node);
  // Children come first, because a list's value has to be among its options.
  draw(element, part.children);
  const old = typeof before === "object" ? before.props : {};
  for (const name of new Set([...Object.keys(old), ...Object.keys(part.props)])) {
    if (old[name] !== part.props[name]) setProp(element, name, part.props[name]);
  }
}

/** Names parts by their key, or else by their kind and their position among those without one. @param {Part[]} parts */
function identities(parts) {
  let position = 0;
  return parts.map((part) => {
    if (typeof part === "string") return `text ${position++}`;
    return part.props.key === undefined ? `${part.selector} ${position++}` : `${part.selector}#${part.props.key}`;
  });
}

/** Makes `content` the children of `parent`. @param {Element} parent @param {Content} content */
export function draw(parent, content) {
  const parts = flatten(content);
  const nodes = [...parent.childNodes].filter((node) => drawn.has(node));
  const names = identities(nodes.map((node) => drawn.get(node) ?? ""));
  const spare = new Map(nodes.map((node, index) => [names[index], node]));
  const wanted = identities(parts).map((name, index) => {
    const part = parts[index] ?? "";
    const node = spare.get(name) ?? create(parent, part);
    spare.delete(name);
    update(node, part);
    return node;
  });
  // Removing first means that the nodes that stay are not moved, which would take their focus.
  const kept = new Set(wanted);
  for (const node of nodes) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}
