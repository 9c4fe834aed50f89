// The form for a connection, and its authorisation in a browser.

import {getAll, path, post, send} from "../core/api.js";
import {h} from "../core/dom.js";
import {copyable} from "./actions.js";
import {openDialog, paragraph} from "./dialogs.js";
import {checkbox, input, password, select, textarea} from "./fields.js";

/** @typedef {{title: string, address: string[], signIns: Record<string, string[]>, extras?: string[]}} Kind */

const CLIENT = ["client_id", "client_secret"];
const PROVIDER = ["token_url", "authorize_url", ...CLIENT, "refresh_token", "scope"];
const APP = {address: [], signIns: {"OAuth, in a browser": CLIENT, Token: ["token"]}, extras: ["base_url"]};
const DATABASE = {address: ["url"], signIns: {Password: ["username", "password"]}, extras: ["timezone", "ca"]};

/** @type {Record<string, Kind>} */
const KINDS = {
  http: {
    title: "HTTP API",
    address: ["base_url"],
    signIns: {
      None: [],
      Token: ["token"],
      Password: ["username", "password"],
      "OAuth client": [...PROVIDER, "audience"],
    },
  },
  github: {...APP, title: "GitHub"},
  slack: {...APP, title: "Slack", extras: ["signing_secret", "base_url"]},
  zendesk: {
    title: "Zendesk",
    address: ["subdomain"],
    signIns: {...APP.signIns, Token: ["token", "email"]},
    extras: ["grant", "base_url"],
  },
  gmail: {...APP, title: "Gmail"},
  sheets: {...APP, title: "Google Sheets"},
  salesforce: {...APP, title: "Salesforce"},
  postgres: {...DATABASE, title: "PostgreSQL"},
  mysql: {...DATABASE, title: "MySQL"},
  sqlserver: {...DATABASE, title: "SQL Server"},
  imap: {
    title: "Mailbox (IMAP)",
    address: ["url", "username"],
    signIns: {Password: ["password"], Token: ["token"], "OAuth client": PROVIDER},
    extras: ["ca"],
  },
};

const SECRET = ["token", "password", "client_secret", "signing_secret", "refresh_token"];
/** A connection keeps no credential once one of these has changed. */
const ADDRESS = ["base_url", "url", "subdomain", "token_url"];
/** The fields that say whose credentials they are. */
const OWNER = ["username", "client_id"];
/** What an OAuth connection gets for itself. */
const TOKENS = ["token", "refresh_token"];
/** The settings that come with those tokens, and cannot be given. */
const GRANTED = ["instance_url"];
/** @type {Record<string, string>} */
const LABELS = {
  audience: "Audience",
  authorize_url: "Consent page's URL, to authorise in a browser",
  base_url: "Base URL",
  ca: "Certificate of a private authority",
  client_id: "Client ID",
  client_secret: "Client secret",
  email: "Admin's email, for an API token",
  grant: "Grant: client_credentials, to need no browser",
  password: "Password",
  refresh_token: "Refresh token",
  scope: "Scope",
  signing_secret: "Signing secret",
  subdomain: "Subdomain",
  timezone: "Zone of times that have none",
  token: "Token",
  token_url: "Token URL",
  url: "URL",
  username: "User name",
};

/** @param {string} app */
export const appTitle = (app) => KINDS[app]?.title ?? app;

/** @param {Api.ConnectionView} connection */
export const isAuthorisable = ({settings}) =>
  ("token_url" in settings ? "authorize_url" : "client_id") in settings && !("grant" in settings);

/** @param {string} name */
export async function authorise(name) {
  /** @type {Api.Authorization} */
  const {url, redirect_uri} = await post(path`/v1/connections/${name}/authorize`);
  if (!/^https?:\/\//.test(url)) throw new Error("The app's address is not a web page.");
  openDialog({
    title: `Authorise ${name}`,
    body: () => [
      paragraph("Your OAuth client must allow redirects to this address:"),
      copyable(redirect_uri),
      h("a.button.primary", {href: url, target: "_blank", rel: "noopener noreferrer"}, "Open the app's consent page"),
      paragraph("The link works once, within 15 minutes."),
    ],
  });
}

/**
 * What the form holds, beside the connection that it edits.
 * @param {Partial<Api.ConnectionView>} known
 * @param {import("./fields.js").Values} values
 */
function draftOf(known, values) {
  const {app = known.app ?? "http", way = ""} = values;
  const {settings = {}, credentials = [], cleared = []} = app === known.app ? known : {};
  const {address = [], signIns = {}, extras = []} = KINDS[app] ?? {};
  const held = [...credentials, ...cleared];
  const ways = Object.keys(signIns);
  const sign = ["client_id", "username", "token", "password"].find(
    (name) => (name in settings || held.includes(name)) && ways.some((it) => signIns[it]?.includes(name)),
  );
  const usual = ways.find((it) => signIns[it]?.includes(sign ?? "")) ?? ways[0] ?? "";
  const chosen = ways.includes(way) ? way : usual;
  const signIn = signIns[chosen] ?? [];
  /** @param {string} name */
  const isChanged = (name) => name in values && values[name] !== (settings[name] ?? "");
  const isMoved = ADDRESS.some(isChanged);
  /** @param {string} name */
  const isKept = (name) =>
    credentials.includes(name) && !isMoved && (extras.includes(name) || (chosen === usual && !OWNER.some(isChanged)));
  return {app, settings, held, address, ways, usual, chosen, signIn, extras, isChanged, isKept};
}

/** @param {Partial<Api.ConnectionView>} known An existing connection, the name of a removed one, or nothing. */
export function editConnection(known = {}) {
  /** @param {import("./fields.js").Values} values */
  function body(values) {
    const {app, settings, held, address, ways, chosen, signIn, extras, isChanged, isKept} = draftOf(known, values);

    /** Whether a credential can be left empty although the connection cannot keep it. @param {string} name */
    function isSpared(name) {
      if (name === "refresh_token") return Boolean(values.authorize_url);
      if (name !== "password") return false;
      return app === "http" ? isChanged("username") : /:\/\/[^/@]*:[^/@]+@/.test(values.url ?? "");
    }

    /** @param {string} name @param {boolean} isExtra */
    function field(name, isExtra = false) {
      const label = `${LABELS[name]}${isExtra ? " (optional)" : ""}`;
      if (!SECRET.includes(name) && !held.includes(name)) {
        return (name === "ca" ? textarea : input)(name, label, {value: settings[name]});
      }
      const isEssential = name === "token" || name === "username";
      const isRemoved = `remove_${name}` in values;
      const isLost = held.includes(name) && !isKept(name) && !isSpared(name);
      const required = !isRemoved && (isEssential ? !isKept(name) : isLost);
      const keyHint = app === "http" && name === "password" ? "Leave it empty if the user name is an API key." : "";
      const hint = isLost ? "Give it again: it is kept only for the same address and user." : keyHint;
      const placeholder = isKept(name) && !isRemoved ? "Unchanged" : null;
      return [
        password(name, label, {placeholder, required, disabled: isRemoved, hint}),
        held.includes(name) && !isEssential && checkbox(`remove_${name}`, `Remove the ${LABELS[name]?.toLowerCase()}`),
      ];
    }

    return [
      input("name", "Name", {required: true, value: known.name, readonly: Boolean(known.name)}),
      select(
        "app",
        "App",
        Object.keys(KINDS).map((it) => [it, appTitle(it)]),
        {value: app},
      ),
      address.map((name) => field(name)),
      ways.length > 1 && select("way", "Sign-in", ways, {value: chosen}),
      signIn.map((name) => field(name)),
      extras.map((name) => field(name, true)),
    ];
  }

  /** @param {import("./fields.js").Values} values */
  async function submit(values) {
    const {name = ""} = values;
    if (!known.name && (await getAll("/v1/connections")).some((it) => it.name === name)) {
      throw new Error(`There is already a connection named \`${name}\`.`);
    }
    const {app, settings, held, address, usual, chosen, signIn, extras, isKept} = draftOf(known, values);
    const shown = [...address, ...signIn, ...extras];
    // Settings that this form has no field for are passed back as they are.
    const others = Object.entries(settings).filter(([key]) => !(key in LABELS) && !GRANTED.includes(key));
    const keepsTokens = chosen === usual && signIn.includes("client_id");
    const isDropped = (/** @type {string} */ key) =>
      shown.includes(key) ? `remove_${key}` in values || !isKept(key) : !(keepsTokens && TOKENS.includes(key));
    const removed = held.filter(isDropped).map((key) => [key, null]);
    const given = shown.filter((key) => values[key]).map((key) => [key, values[key]]);
    const fields = Object.fromEntries([["app", app], ...others, ...removed, ...given]);
    /** @type {Api.ConnectionView} */
    const saved = await send("PUT", path`/v1/connections/${name}`, fields);
    return saved.state !== "ready" && isAuthorisable(saved) ? authorise(name) : `Saved \`${name}\`.`;
  }

  openDialog({title: known.name ? `Connect ${known.name}` : "New connection", body, verb: "Save", submit});
}
