// The form for a connection, and its authorisation in a browser.

import {getAll, path, post, send} from "../core/api.js";
import {connectors} from "../core/connectors.js";
import {h} from "../core/dom.js";
import {copyable} from "./actions.js";
import {openDialog, paragraph} from "./dialogs.js";
import {byTitle, checkbox, input, password, select, textarea} from "./fields.js";

/** The fields that say whose credentials they are. */
const OWNER = ["username", "client_id"];
/** What an OAuth connection gets for itself. */
const TOKENS = ["token", "refresh_token"];

/** @param {string} app */
const kindOf = (app) => connectors.connections.find(({name}) => name === app);

/** @param {string} app */
export const appTitle = (app) => kindOf(app)?.title ?? app;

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
  const {app = known.app ?? connectors.connections[0]?.name ?? "", way = ""} = values;
  const {settings = {}, credentials = [], cleared = []} = app === known.app ? known : {};
  const {fields = [], address = [], sign_ins: signIns = {}, extras = []} = kindOf(app) ?? {};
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
  const isMoved = fields.some(({name, is_address}) => is_address && isChanged(name));
  /** @param {string} name */
  const isKept = (name) =>
    credentials.includes(name) && !isMoved && (extras.includes(name) || (chosen === usual && !OWNER.some(isChanged)));
  return {app, fields, settings, held, address, ways, usual, chosen, signIn, extras, isChanged, isKept};
}

/** @param {Partial<Api.ConnectionView>} known An existing connection, the name of a removed one, or nothing. */
export function editConnection(known = {}) {
  /** @param {import("./fields.js").Values} values */
  function body(values) {
    const {app, fields, settings, held, address, ways, chosen, signIn, extras, isChanged, isKept} = draftOf(
      known,
      values,
    );

    /**
     * Whether a credential can be left empty although the connection cannot keep it.
     * @param {Partial<Api.ConnectionField>} described
     */
    function isSpared({name, when_empty}) {
      if (name === "refresh_token") return Boolean(values.authorize_url);
      if (name !== "password") return false;
      return when_empty ? isChanged("username") : /:\/\/[^/@]*:[^/@]+@/.test(values.url ?? "");
    }

    /** @param {string} name @param {boolean} isExtra */
    function field(name, isExtra = false) {
      const described = fields.find((it) => it.name === name);
      const label = `${described?.label}${isExtra ? " (optional)" : ""}`;
      if (!described?.secret && !held.includes(name)) {
        return (described?.multiline ? textarea : input)(name, label, {value: settings[name]});
      }
      const isEssential = name === "token" || name === "username";
      const isRemoved = `remove_${name}` in values;
      const isLost = held.includes(name) && !isKept(name) && !isSpared({...described});
      const required = !isRemoved && (isEssential ? !isKept(name) : isLost);
      const hint = isLost ? "Give it again: it is kept only for the same address and user." : described?.when_empty;
      const placeholder = isKept(name) && !isRemoved ? "Unchanged" : null;
      return [
        password(name, label, {placeholder, required, disabled: isRemoved, hint}),
        held.includes(name) &&
          !isEssential &&
          checkbox(`remove_${name}`, `Remove the ${described?.label?.toLowerCase()}`),
      ];
    }

    return [
      input("name", "Name", {required: true, value: known.name, readonly: Boolean(known.name)}),
      select("app", "App", byTitle(connectors.connections), {value: app}),
      address.map((name) => field(name)),
      ways.length > 1 && select("way", "Sign-in", ways, {value: chosen}),
      signIn.map((name) => field(name)),
      extras.map((name) => field(name, true)),
      input("rate", "Rate (optional)", {value: known.rate, placeholder: "10/1s"}),
      input("concurrency", "Calls at once (optional)", {value: known.concurrency, inputmode: "numeric"}),
    ];
  }

  /** @param {import("./fields.js").Values} values */
  async function submit(values) {
    const {name = ""} = values;
    if (!known.name && (await getAll("/v1/connections")).some((it) => it.name === name)) {
      throw new Error(`There is already a connection named \`${name}\`.`);
    }
    const {app, fields, settings, held, address, usual, chosen, signIn, extras, isKept} = draftOf(known, values);
    const shown = [...address, ...signIn, ...extras];
    // Settings that this form has no field for are passed back as they are.
    const others = Object.entries(settings).filter(([key]) => fields.some(({name, label}) => name === key && !label));
    const keepsTokens = chosen === usual && signIn.includes("client_id");
    const isDropped = (/** @type {string} */ key) =>
      shown.includes(key) ? `remove_${key}` in values || !isKept(key) : !(keepsTokens && TOKENS.includes(key));
    const removed = held.filter(isDropped).map((key) => [key, null]);
    const given = [...shown, "rate", "concurrency"].filter((key) => values[key]).map((key) => [key, values[key]]);
    const sent = Object.fromEntries([["app", app], ...others, ...removed, ...given]);
    /** @type {Api.ConnectionView} */
    const saved = await send("PUT", path`/v1/connections/${name}`, sent);
    return saved.state !== "ready" && isAuthorisable(saved) ? authorise(name) : `Saved \`${name}\`.`;
  }

  openDialog({title: known.name ? `Connect ${known.name}` : "New connection", body, verb: "Save", submit});
}
