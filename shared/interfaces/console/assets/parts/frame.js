// What surrounds every page: the navigation, the account and the theme.

import {h} from "../core/dom.js";
import {moment} from "../core/format.js";
import {redraw, refresh, shown} from "../core/live.js";
import {SECTIONS, whereabouts} from "../core/routes.js";
import {may, signOut} from "../core/session.js";
import {attempt, button} from "./actions.js";
import {brand, icon} from "./icons.js";
import {empty, notice} from "./layout.js";

const THEME = "tripline.theme";
const {dataset} = document.documentElement;
dataset.theme = localStorage.getItem(THEME) ?? "";

let isMenuOpen = false;

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (dataset.theme || system) === "dark" ? "light" : "dark";
  dataset.theme = next === system ? "" : next;
  localStorage.setItem(THEME, dataset.theme);
}

/** @param {boolean} isOpen */
function setMenu(isOpen) {
  isMenuOpen = isOpen;
  redraw();
}

const focusPage = () => document.querySelector("main")?.focus({preventScroll: true});

/** Does what a browser does on going to another page. */
export function arrive() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  scrollTo(0, 0);
  focusPage();
}

function navigation() {
  const {section} = whereabouts();
  /** @param {import("../core/routes.js").Section} entry */
  const link = ({name, label, needs}) =>
    (!needs || may(needs)) &&
    h(
      "a",
      {href: `#/${name}`, "aria-current": name === section ? "page" : null, onclick: () => setMenu(false)},
      icon(name),
      label,
    );
  const groups = Object.entries(SECTIONS).map(([title, entries]) => [h("p", {}, title), entries.map(link)]);
  return h("nav", {"aria-label": "Sections"}, groups);
}

/** @param {string} name @param {string} label @param {import("../core/dom.js").Props} props */
const iconButton = (name, label, props) => h("button.bare", {"aria-label": label, title: label, ...props}, icon(name));

function content() {
  const {body, problem, subject, hash, restingSince} = shown;
  if (body)
    return [
      problem && notice("warn", `${problem} This page may be out of date.`),
      restingSince &&
        !problem &&
        notice("warn", `As of ${moment(restingSince)}. Move the pointer or press a key to bring it up to date.`),
      h("div.page", {key: subject, "data-hash": hash}, body()),
    ];
  if (!problem) return h("p.loading", {}, "Loading…");
  return empty("warn", "This page cannot be shown", problem, button("Try again", refresh));
}

/** @param {Api.Me} me */
export function frame(me) {
  const account = h(
    "div.account",
    {},
    h("span.avatar", {"aria-hidden": true}, me.name.charAt(0)),
    h("span.who", {}, h("strong", {}, me.name), h("small", {}, me.role)),
    iconButton("theme", "Switch between light and dark", {onclick: switchTheme}),
    iconButton("leave", "Sign out", {onclick: () => attempt(signOut)}),
  );
  const menu = iconButton("menu", "Menu", {"aria-expanded": isMenuOpen, onclick: () => setMenu(!isMenuOpen)});
  return h(
    "div.frame",
    {},
    h("button.skip", {onclick: focusPage}, "Skip to the page"),
    h(
      "aside",
      {"data-open": isMenuOpen},
      h("div.top", {}, h("a", {href: "#/dashboard"}, brand()), menu),
      navigation(),
      account,
    ),
    h("main", {tabindex: -1}, content()),
  );
}
