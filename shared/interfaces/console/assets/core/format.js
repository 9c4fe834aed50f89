// Times, numbers and names in words, in the viewer's language and zone.

const NUMBER = new Intl.NumberFormat();
const MOMENT = new Intl.DateTimeFormat(undefined, {dateStyle: "medium", timeStyle: "medium"});
const ZONED = new Intl.DateTimeFormat(undefined, {dateStyle: "full", timeStyle: "long"});
const RELATIVE = new Intl.RelativeTimeFormat("en", {style: "short"});

/** @param {number} value */
export const number = (value) => NUMBER.format(value);

/** @param {number} value @param {string} noun */
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** `limit_reached` reads "Limit reached". @param {string} name */
export const words = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");

/** @param {string} time */
export const moment = (time) => MOMENT.format(new Date(time));

/** @param {string} time */
export const zoned = (time) => ZONED.format(new Date(time));

/** @param {string} time */
export function fromNow(time) {
  const seconds = (Date.parse(time) - Date.now()) / 1000;
  const size = Math.abs(seconds);
  if (size < 45) return seconds > 2 ? RELATIVE.format(Math.round(seconds), "second") : "just now";
  if (size < 3570) return RELATIVE.format(Math.round(seconds / 60), "minute");
  if (size < 84_600) return RELATIVE.format(Math.round(seconds / 3600), "hour");
  return RELATIVE.format(Math.round(seconds / 86_400), "day");
}

/** @param {string} from @param {string | null | undefined} to Now, if absent. */
export function elapsed(from, to) {
  const ms = Math.max(0, (to ? Date.parse(to) : Date.now()) - Date.parse(from));
  if (ms < 1000) return `${ms} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  const minutes = Math.floor(ms / 60_000);
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** @param {string} text @param {number} length */
export const clip = (text, length) => (text.length > length ? `${text.slice(0, length)}…` : text);

/**
 * Only after the words that the API puts before a time, so that one quoted from a payload stays as it is.
 * @param {string} text
 */
export const withLocalTimes = (text) =>
  text.replace(/(?<=\b(?:at|since|until) )\d{4}-\d\d-\d\dT[\d:.]+Z/g, (time) =>
    Number.isNaN(Date.parse(time)) ? time : moment(time),
  );
