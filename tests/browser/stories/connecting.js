// Connections: which credentials outlive an edit, who sees them, and the triggers that read through them.

import assert from "node:assert/strict";
import {Visit} from "../browser.js";

/** @typedef {import("../console.test.js").Scene} Scene */

/** @param {Visit} visit @param {string} name */
async function edit(visit, name) {
  await visit.open("connections");
  await visit.page.reload();
  await visit.button("Edit", name).click();
}

/** @param {Scene} scene @param {string} name */
async function sentBy({server, service}, name) {
  await server.call("POST", `/v1/connections/${name}/test`);
  return service.authorization();
}

/** @param {Scene} scene @param {string} name */
async function credentialsOf({server}, name) {
  const {state, credentials} = await server.call("GET", `/v1/connections/${name}`);
  assert.equal(state, "ready");
  return credentials.sort();
}

/** @param {Scene} scene */
export async function changeOfSignIn(scene) {
  const {visit, server, service} = scene;
  await server.call("PUT", "/v1/connections/ways", {app: "http", base_url: service.url, token: "dummy-token"});
  await edit(visit, "ways");
  await visit.submit("Save", {"Sign-in": "None"});
  assert.equal(await sentBy(scene, "ways"), undefined);
  assert.deepEqual(await credentialsOf(scene, "ways"), []);

  await edit(visit, "ways");
  await visit.submit("Save", {"Sign-in": "Password", "User name": "ann", Password: "dummy-password"});
  await edit(visit, "ways");
  await visit.submit("Save");
  assert.equal(await sentBy(scene, "ways"), `Basic ${btoa("ann:dummy-password")}`);

  await edit(visit, "ways");
  await visit.submit("Save", {"Sign-in": "Token", Token: "dummy-other"});
  assert.equal(await sentBy(scene, "ways"), "Bearer dummy-other");
  assert.deepEqual(await credentialsOf(scene, "ways"), ["token"]);
}

/** @param {Scene} scene */
export async function partialEdit(scene) {
  const {visit, server, service} = scene;
  const missing = () =>
    visit.dialog.locator("input:invalid").evaluateAll((all) => all.map((it) => it.getAttribute("name")));
  await server.call("PUT", "/v1/connections/chatter", {app: "slack", base_url: service.url, token: "dummy-token"});
  await edit(visit, "chatter");
  await visit.submit("Save", {"Signing secret": "dummy-signing"});
  assert.deepEqual(await credentialsOf(scene, "chatter"), ["signing_secret", "token"]);
  assert.equal(await sentBy(scene, "chatter"), "Bearer dummy-token");

  await edit(visit, "chatter");
  await visit.fill({"Base URL": `${service.url}/moved`});
  assert.deepEqual(await missing(), ["token", "signing_secret"]);
  await visit.dialog.getByLabel("Remove the signing secret").check();
  await visit.submit("Save", {Token: "dummy-moved"});
  assert.deepEqual(await credentialsOf(scene, "chatter"), ["token"]);

  const database = (/** @type {string} */ name) => `postgres://ann@127.0.0.1:1/${name}`;
  await server.call("PUT", "/v1/connections/ledger", {app: "postgres", url: database("a"), password: "dummy-password"});
  await edit(visit, "ledger");
  assert.deepEqual(await missing(), []);
  await visit.fill({URL: database("b")});
  assert.deepEqual(await missing(), ["password"]);
  await visit.submit("Save", {Password: "dummy-password"});
  assert.deepEqual(await credentialsOf(scene, "ledger"), ["password"]);
}

/** @param {Scene} scene */
export async function keyAsUserName(scene) {
  const {visit, server, service, browser} = scene;
  await visit.open("connections");
  await visit.button("New connection").click();
  await visit.submit("Save", {Name: "keyed", "Base URL": service.url, "Sign-in": "Password", "User name": "dummy-key"});
  await edit(visit, "keyed");
  assert.equal(await visit.dialog.getByLabel("User name").getAttribute("placeholder"), "Unchanged");
  await visit.submit("Save");
  assert.equal(await sentBy(scene, "keyed"), `Basic ${btoa("dummy-key:")}`);

  const {key} = await server.call("POST", "/v1/members", {name: "onlooker", role: "viewer"});
  const viewer = await Visit.signIn(browser, {url: server.url, key});
  const answer = viewer.page.waitForResponse((it) => it.url().includes("/v1/connections"));
  await viewer.open("connections");
  const listed = await (await answer).text();
  assert(listed.includes("keyed") && !listed.includes("dummy-key"), listed);
  await viewer.leave();
  await server.call("DELETE", "/v1/members/onlooker");
}

/** What is typed, the labels that the form then has after `Source`, and what it writes. @type {[Record<string, string>, string, string][]} */
const DESCRIBED = [
  [
    {Source: "poll", Reads: "feed", "Feed's URL": "http://127.0.0.1:1/rss"},
    "Reads|Feed's URL",
    "poll: feed: url: http://127.0.0.1:1/rss",
  ],
  [
    {Source: "poll", Reads: "sql", Table: "orders", Rows: "updated", "Column with the time": "at", "Key column": "no"},
    "Reads|Connection|Table|Rows|Column with the time|Key column (optional)",
    "poll: sql: connection: a-mysql table: orders key: no updated: at",
  ],
  [
    {Source: "poll", Reads: "mail", Subject: "Invoice"},
    "Reads|Connection|Mail folder (optional)|From (optional)|Subject (optional)",
    "poll: mail: connection: a-imap filter: subject: Invoice",
  ],
  [
    {Source: "app", App: "salesforce", Object: "Lead", Fields: "Name, Owner.Email"},
    "App|Connection|Event|Object|Fields (optional)",
    'app: connection: a-salesforce event: record.created object: Lead fields: ["Name","Owner.Email"]',
  ],
  [
    {Source: "app", App: "sheets", Spreadsheet: "s", Where: '{"Status": "New"}'},
    "App|Connection|Event|Spreadsheet|Sheet (optional)|Key (optional)|Where (optional)",
    "app: connection: a-sheets event: row.added filter: spreadsheet: s where: Status: New",
  ],
];

/** Each is only put in a draft, so nothing is dialled. @param {Scene} scene */
export async function describedSources({visit, server, service}) {
  const signedIn = {base_url: service.url, token: "dummy-token"};
  const connections = [
    {app: "mysql", url: "mysql://ann@127.0.0.1:1/a"},
    {app: "imap", url: "imap://ann@127.0.0.1:1", password: "dummy-password"},
    {app: "salesforce", ...signedIn},
    {app: "sheets", ...signedIn},
  ];
  for (const fields of connections) await server.call("PUT", `/v1/connections/a-${fields.app}`, fields);
  const file = "name: described\ntriggers:\n  go: {manual: {}}\nsteps: [{name: note, log: hi}]";
  await server.call("PUT", "/v1/workflows/described/draft", file);
  await visit.open("workflows/described/draft");
  for (const [index, [fields, labels]] of DESCRIBED.entries()) {
    await visit.button("Add trigger").click();
    await visit.fill({Name: `t${index}`, ...fields});
    const shown = (await visit.dialog.locator("label > span").allInnerTexts()).join("|");
    assert(shown.startsWith(`Name|Source|${labels}|`), shown);
    await visit.submit("Add to the draft");
  }
  await visit.page.getByLabel("Workflow file").press("Control+s");
  await visit.sees("Draft saved.");
  const saved = (await server.call("GET", "/v1/workflows/described/draft")).replace(/\s+/g, " ");
  for (const [, , written] of DESCRIBED) assert(saved.includes(written), `${written} in ${saved}`);
  await server.call("DELETE", "/v1/workflows/described");
  for (const {app} of connections) await server.call("DELETE", `/v1/connections/a-${app}`);
}
