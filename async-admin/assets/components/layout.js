// Elements that only display something.

import { svgTags, tags } from "../core/dom.js";
import { capitalize, formatCount } from "../core/format.js";
import { formatUrl } from "../core/router.js";

const { a, dd, div, dl, dt, h2, h3, header, p, pre, progress, section, span } = tags;

const BADGE_COLORS = {
  success: ["succeeded"],
  accent: ["running", "this replica"],
  warning: ["paused", "blocked", "saturated", "stalled", "skipping", "hung", "backlog", "skipped", "missed", "cancelling", "rescheduled"],
  danger: ["failing", "failed", "overdue", "fault", "dead", "unknown"],
};

export function renderBadge(text) {
  const color = Object.keys(BADGE_COLORS).find((name) => BADGE_COLORS[name].includes(text));
  return text ? span({ class: `badge ${color ?? ""}` }, text) : null;
}

export const renderIcon = (name) => svgTags.svg(svgTags.use({ href: `#${name}` }));

export const renderLink = (text, path, query) => a({ href: formatUrl(path, query), title: text }, text);

/** One line, with a tooltip in case it is clipped. */
export const renderLine = (text, className = "") => p({ class: `line ${className}`, title: text || null }, text);

export const renderTitle = (...content) => div({ class: "title" }, content);

export const renderHeading = (title, ...controls) => header({ class: "heading" }, h2(title), controls);

/** The heading of one item's page. `parent` is the arguments of the link to its list. */
export const renderItemHeading = (parent, name, badges, ...controls) =>
  header(
    { class: "heading item" },
    div(p({ class: "muted" }, renderLink(...parent)), h2(span(name), badges)),
    div({ class: "controls" }, controls),
  );

export const renderPanel = (title, ...content) => section({ class: "card panel", "aria-label": title }, h3(title), content);

/** Omits the properties that have no value. */
export function renderProperties(properties) {
  const entries = Object.entries(properties).filter(([, value]) => value);
  return dl({ class: "properties" }, entries.map(([name, value]) => div({ "data-key": name }, dt(name), dd(value))));
}

export const renderCode = (text, className = "") => pre({ class: className, tabindex: 0 }, text);

export const renderArguments = (json) =>
  renderPanel("Arguments", json === null ? p({ class: "muted" }, "Your role does not see arguments.") : renderCode(json));

export const renderBar = (value, max, label) => progress({ value, max: max || 1, "aria-label": label });

export function renderProgress({ completed, total, message }) {
  const text = `${formatCount(completed)} of ${formatCount(total)}${message && ` · ${message}`}`;
  return div({ class: "progress" }, renderBar(completed, total, "Progress"), renderLine(text, "muted"));
}

/** While `isLoading`, `data` belongs to the previous filter, so it is dimmed and cannot be used. */
export function renderResult({ data, error, isLoading }, renderData) {
  if (error) return p({ class: "card empty error", role: "alert" }, `${capitalize(error.message)}.`);
  if (!data) return p({ class: "card empty" }, "Loading…");
  return div({ class: "result", inert: isLoading }, renderData(data));
}
