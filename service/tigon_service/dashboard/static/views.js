// Shows the one view that the address names after its "#".

import { byId } from "./dom.js";

const links = [...document.querySelectorAll("nav a")];

export function currentView() {
  const query = new URLSearchParams(location.search);
  const implied = query.has("item") && !query.has("user") ? "playground" : "shop";
  return links.some((link) => link.hash === location.hash) ? location.hash.slice(1) : implied;
}

/** Make the address name what the view shows, so that it can be shared. Null removes the name. */
export function putInAddress(name, value) {
  const address = new URL(location);
  address.hash = currentView();
  if (value === null) address.searchParams.delete(name);
  else address.searchParams.set(name, value);
  history.replaceState(null, "", address);
}

export function showViews(onChange) {
  function show() {
    for (const link of links) {
      const isCurrent = link.hash === `#${currentView()}`;
      link.ariaCurrent = isCurrent ? "page" : null;
      byId(`${link.hash.slice(1)}-view`).hidden = !isCurrent;
      if (isCurrent) document.title = `${link.textContent} · Tigon`;
    }
  }
  addEventListener("hashchange", show);
  addEventListener("hashchange", onChange);
  show();
}
