// The URL's fragment holds the view and all its filters, as in `#/calls?state=dead`. No control
// has state of its own, so a link, a reload and Back all show the same page.

import { encodeQuery } from "./api.js";

export function getRoute() {
  const [, path = "", search = ""] = location.hash.match(/^#\/?([^?]*)\??(.*)$/s) ?? [];
  return { path, query: Object.fromEntries(new URLSearchParams(search)) };
}

export function formatUrl(path, query) {
  const search = encodeQuery(query);
  return `#/${path}${search && `?${search}`}`;
}

/** The current URL with `changes`, on the first page unless they set another. */
export function formatChangedUrl(changes) {
  const { path, query } = getRoute();
  return formatUrl(path, { ...query, cursor: undefined, offset: undefined, ...changes });
}

/** With `replace`, no history entry is added. */
export function changeQuery(changes, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", formatChangedUrl(changes));
  dispatchEvent(new HashChangeEvent("hashchange"));
}
