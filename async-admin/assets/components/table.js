// A table whose rows become cards on a narrow screen.

import { tags } from "../core/dom.js";
import { formatChangedUrl, getRoute } from "../core/router.js";

const { a, div, footer, p, table, tbody, td, th, thead, tr } = tags;

/** Each of `columns` is `[heading, className, renderCell]`. */
export function renderTable({ title, columns, items, getKey, emptyText }) {
  const renderRow = (item) =>
    tr(
      { "data-key": getKey(item) },
      columns.map(([heading, className, renderCell]) => td({ class: className, "data-label": typeof heading === "string" && heading }, renderCell(item))),
    );
  return div(
    { class: "table" },
    table(
      { "aria-label": title },
      thead(tr(columns.map(([heading, className]) => th({ class: className }, heading)))),
      tbody({ "data-list": "" }, items.map(renderRow)),
    ),
    p({ class: "empty" }, emptyText),
    p({ class: "muted frozen-hint" }, "The order is frozen while you use this list"),
  );
}

export const renderFooter = (...content) => footer({ class: "table-footer" }, content);

/** `changes` is undefined if there is no such page. */
export const renderPageLink = (text, changes) =>
  a({ class: "button", role: "link", "data-repeatable": "", href: formatChangedUrl(changes), "aria-disabled": !changes && "true" }, text);

/** For a response with `items` and `next_cursor`. */
export function renderPagedTable({ items, next_cursor: cursor }, options) {
  const isFirstPage = !getRoute().query.cursor;
  const links = [renderPageLink("First page", isFirstPage ? undefined : {}), renderPageLink("Next", cursor ? { cursor } : undefined)];
  return div({ class: "card" }, renderTable({ items, getKey: ({ id }) => id, ...options }), (cursor || !isFirstPage) && renderFooter(links));
}
