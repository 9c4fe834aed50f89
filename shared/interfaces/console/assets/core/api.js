// Calls the API with the session's cookie.

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

const TIME_LIMIT_MS = 60_000;

export class ApiError extends Error {
  /** @param {number} status 0 when there was no answer. @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * A tag for addresses, which keeps each value in its segment.
 * @param {TemplateStringsArray} parts
 * @param {(string | number)[]} values
 */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/** @param {string} address @param {Query} query Empty values are left out. */
export function withQuery(address, query) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined && value !== "");
  return given.length
    ? `${address}?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`
    : address;
}

/** @param {string} source @param {number} value */
function isRounded(source, value) {
  /** @param {string} number */
  const digits = (number) => number.replace(/e.*|[-.]/gi, "").replace(/^0+|0+$/g, "");
  return Math.abs(value) > Number.MAX_SAFE_INTEGER || digits(source) !== digits(String(value));
}

/**
 * Like `JSON.parse`, but a number that JavaScript would round keeps its digits when it is written out again.
 * @param {string} text
 */
export function parseJson(text) {
  const {rawJSON} = /** @type {{rawJSON?: (text: string) => unknown}} */ (/** @type {unknown} */ (JSON));
  /** @param {string} _ @param {unknown} value @param {{source?: string}} [context] */
  const exact = (_, value, context) =>
    rawJSON && context?.source && typeof value === "number" && isRounded(context.source, value)
      ? rawJSON(context.source)
      : value;
  return JSON.parse(text, exact);
}

/**
 * @param {string} method
 * @param {string} address
 * @param {string | object} [body] Text is sent as it is.
 * @returns {Promise<any>} The answer's JSON, or else its text.
 */
export async function send(method, address, body) {
  let response, text;
  try {
    // The address is relative, so that the console also works behind a proxy that adds a prefix.
    response = await fetch(`.${address}`, {
      method,
      headers: {"Tripline-Timezone": Intl.DateTimeFormat().resolvedOptions().timeZone},
      body: typeof body === "object" ? JSON.stringify(body) : body,
      cache: "no-store",
      signal: AbortSignal.timeout(TIME_LIMIT_MS),
    });
    text = await response.text();
  } catch {
    throw new ApiError(0, "The server did not answer.");
  }
  // A gateway may call even an empty answer JSON.
  const answer = text && response.headers.get("Content-Type")?.includes("json") ? parseJson(text) : text;
  if (response.ok) return answer;
  if (response.status === 401) dispatchEvent(new Event("unauthorized"));
  throw new ApiError(response.status, answer.detail ?? `The server answered ${response.status}.`);
}

/** @param {string} address @param {Query} query */
export const get = (address, query = {}) => send("GET", withQuery(address, query));

/** @param {string} address @param {string | object} [body] */
export const post = (address, body) => send("POST", address, body);

/**
 * Asks first with null, then with each answer's `next` until one has none.
 * @template {{next?: string | number | null}} Answer
 * @param {(next: Answer["next"]) => Promise<Answer>} ask
 */
export async function allPages(ask) {
  const pages = [await ask(null)];
  while (pages.at(-1)?.next) pages.push(await ask(pages.at(-1)?.next));
  return pages;
}

/**
 * Every item of a list that people make by hand.
 * @param {string} address
 * @param {Query} query
 * @returns {Promise<any[]>}
 */
export async function getAll(address, query = {}) {
  /** @type {Api.Page<unknown>[]} */
  const pages = await allPages((cursor) => get(address, {...query, limit: 1000, cursor}));
  return pages.flatMap((page) => page.items);
}

/** Gives null for what has expired or been deleted. @template T @param {Promise<T>} request */
export async function unlessGone(request) {
  try {
    return await request;
  } catch (error) {
    if (error instanceof ApiError && error.status === 404) return null;
    throw error;
  }
}
