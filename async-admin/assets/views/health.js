// The status at the top of the overview, and the problems behind it.

import { renderBadge, renderIcon, renderLink } from "../components/layout.js";
import { tags } from "../core/dom.js";
import { NO_VALUE, formatCount, formatRate, pluralize, sumBy } from "../core/format.js";
import { session } from "../core/session.js";
import { computeThroughput } from "./executors.js";

const { b, dd, div, dl, dt, h2, li, p, section, span, ul } = tags;

const STATUSES = {
  UP: { title: "All is well", icon: "check" },
  DEGRADED: { title: "Needs attention", icon: "alert" },
  OUT_OF_SERVICE: { title: "Shutting down", icon: "alert" },
  UNKNOWN: { title: "Status unknown", icon: "unknown" },
};

export const countProblems = ({ health }) => sumBy(Object.values(health.components), ({ details }) => details.count);

export function renderHealth(overview) {
  const { health, jobs, executors, cluster } = overview;
  const status = session.isStale ? "UNKNOWN" : health.status;
  const problemCount = countProblems(overview);
  const summary = problemCount ? pluralize(problemCount, "problem") : `${pluralize(executors.length, "executor")}, ${pluralize(jobs.all, "job")}`;
  const formatSum = (items, field) => (items ? formatCount(sumBy(items, (item) => item[field])) : NO_VALUE);
  const totals = {
    "Calls/s": formatRate(sumBy(executors, computeThroughput)),
    Running: formatSum(executors, "active"),
    Queued: formatCount(sumBy(executors, ({ queued, limited }) => queued + limited)),
    ...(cluster && { Stored: formatSum(cluster.queues, "waiting"), Dead: formatSum(cluster.queues, "dead") }),
  };
  return section(
    { class: "health card", "aria-label": "Health", "data-status": status },
    div(
      { class: "status" },
      span({ class: "status-icon" }, renderIcon(STATUSES[status].icon)),
      div(h2({ "aria-live": "polite" }, STATUSES[status].title), p({ class: "muted" }, session.isStale ? "No response from the server" : summary)),
    ),
    ul({ class: "problems", "data-list": "" }, renderProblems(health, problemCount)),
    dl({ class: "totals" }, Object.entries(totals).map(([label, value]) => div(dt(label), dd(session.isStale ? NO_VALUE : value)))),
  );
}

function renderProblems(health, problemCount) {
  const renderNote = (text) => li({ class: "message", "data-key": text }, text);
  if (session.isStale) return renderNote("This page shows the last data that it received.");
  if (!problemCount) return renderNote("No job is overdue or failing, and no queue is saturated.");
  const items = Object.entries(health.components).flatMap(([component, { details }]) =>
    details.problems.map((problem) =>
      li(
        { "data-key": `${component} ${problem.kind} ${problem.name}` },
        renderBadge(problem.kind),
        renderSubject(component, problem),
        span({ class: "message", title: problem.message }, problem.message),
      ),
    ),
  );
  return [...items, ...(problemCount > items.length ? [renderNote(`and ${formatCount(problemCount - items.length)} more`)] : [])];
}

function renderSubject(component, { kind, name }) {
  if (component === "jobs") return renderLink(name, "job", { name });
  if (kind === "fault") return b(name);
  if (kind === "dead") return renderLink(name, "calls", { state: "dead" });
  return renderLink(name, "functions", kind === "backlog" ? { search: name } : { executor: name });
}
