// The console's addresses. A page's code is fetched when it is first opened.

/** @typedef {{names: string[], query: Record<string, string>}} Place The parts of an address after its section. */
/** @typedef {() => Promise<{default: (place: Place) => import("./live.js").Page<any>}>} Module */
/** @typedef {{name: string, label: string, list: Module, item?: Module, needs?: Api.Operation}} Section */

/** @type {Record<string, Section[]>} */
export const SECTIONS = {
  Operate: [
    {name: "dashboard", label: "Dashboard", list: () => import("../pages/dashboard.js")},
    {
      name: "workflows",
      label: "Workflows",
      list: () => import("../pages/workflows.js"),
      item: () => import("../pages/workflow/page.js"),
    },
    {
      name: "triggers",
      label: "Triggers",
      list: () => import("../pages/triggers.js"),
      item: () => import("../pages/trigger.js"),
    },
    {name: "runs", label: "Runs", list: () => import("../pages/runs.js"), item: () => import("../pages/run.js")},
    {
      name: "events",
      label: "Events",
      list: () => import("../pages/events.js"),
      item: () => import("../pages/event.js"),
    },
    {name: "why", label: "Why didn't it run?", list: () => import("../pages/why.js")},
    {name: "notifications", label: "Notifications", list: () => import("../pages/notifications.js")},
  ],
  "Set up": [
    {name: "connections", label: "Connections", list: () => import("../pages/connections.js")},
    {name: "secrets", label: "Secrets and variables", list: () => import("../pages/secrets.js")},
    {name: "agents", label: "Agents", list: () => import("../pages/agents.js")},
  ],
  Organisation: [
    {name: "members", label: "Members and keys", list: () => import("../pages/members.js")},
    {name: "plan", label: "Plan", list: () => import("../pages/plan.js")},
    {name: "audit", label: "Audit log", list: () => import("../pages/audit.js"), needs: "GET /v1/audit"},
  ],
};

/** Reads `#/section/name?query`. */
export function whereabouts() {
  const [address = "", ...search] = location.hash.slice(1).split("?");
  const [section = "dashboard", ...names] = address.split("/").filter(Boolean);
  // A workflow's tabs share a subject.
  const subject = `${section}/${names[0] ?? ""}`;
  return {address, subject, section, names, query: Object.fromEntries(new URLSearchParams(search.join("?")))};
}

export async function findPage() {
  const {section, names, query} = whereabouts();
  const known = Object.values(SECTIONS)
    .flat()
    .find(({name}) => name === section);
  const fetchCode = names.length ? known?.item : known?.list;
  // Every name and id is of this form, so none needs decoding.
  if (!fetchCode || !names.every((name) => /^[\w-]+$/.test(name))) throw new Error("There is no such page.");
  const code = await fetchCode().catch(() => {
    throw new Error("This page could not be fetched. The server may have been upgraded: reload the console.");
  });
  return code.default({names, query});
}

/** @param {string} address Such as `#/runs`. */
export function go(address) {
  location.hash = address;
}
