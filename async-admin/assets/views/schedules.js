// Stored schedules: the list, and one schedule.

import { renderAction, renderPauseAction, renderSearch } from "../components/controls.js";
import { renderArguments, renderBadge, renderHeading, renderItemHeading, renderLine, renderLink, renderPanel, renderProperties, renderResult, renderTitle } from "../components/layout.js";
import { renderPagedTable } from "../components/table.js";
import { getJson } from "../core/api.js";
import { tags } from "../core/dom.js";
import { NO_VALUE, capitalize, formatAge, formatCounts, formatDueTime, formatFuture, formatInstant, formatPast } from "../core/format.js";

const { div } = tags;

export const schedulesView = {
  title: "Schedules",
  needsCluster: true,
  fetchData: ({ prefix, cursor }, options) => getJson("cluster/schedules", { prefix, cursor }, options),
  render: (result) => [
    renderHeading("Stored schedules", renderSearch("prefix", "Start of an id")),
    renderResult(result, (page) => renderPagedTable(page, { title: "Stored schedules", columns: COLUMNS, emptyText: "No schedule matches." })),
  ],
};

export const scheduleView = {
  section: "schedules",
  getItemName: (query) => query.id,
  fetchData: ({ id }, options) => getJson("cluster/schedule", { id }, options),
  render: (result) => renderResult(result, renderSchedule),
};

const renderStatus = ({ status }) => renderBadge(status !== "scheduled" && status);

const describeCounts = ({ call_count: stored, skipped_count: skipped, missed_count: missed }) => formatCounts({ stored, skipped, missed });

function renderLastCall({ last_call_id: id, last_planned: planned }, format) {
  if (id) return renderLink(planned ? format(planned) : "Requested", "call", { id });
  return planned ? format(planned) : "None yet";
}

function renderControls({ id, status }, hasIcon) {
  const subject = { target: id, query: { id } };
  const warning = "It stores no more calls. Calls that it has stored still run. This cannot be undone.";
  return [
    renderAction({ ...subject, action: "Run now", verb: "Requested a run of", icon: hasIcon && "run", path: "cluster/schedule/run" }),
    renderPauseAction(status === "paused", "cluster/schedule", { ...subject, hasIcon }),
    renderAction({ ...subject, action: "Delete", verb: "Deleted", icon: hasIcon && "delete", path: "cluster/schedule/delete", warning }),
  ];
}

const COLUMNS = [
  ["Schedule", "name", (schedule) => [renderTitle(renderLink(schedule.id, "schedule", { id: schedule.id }), renderStatus(schedule)), renderLine(schedule.function, "muted")]],
  ["Trigger", "wide", ({ trigger }) => [renderLine(capitalize(trigger.words)), renderLine(trigger.cron, "muted code")]],
  ["Next run", "time", ({ next_run: next }) => [renderLine(next ? formatDueTime(next) : NO_VALUE), renderLine(next && formatInstant(next), "muted")]],
  ["Last call", "summary", (schedule) => [renderTitle(renderLastCall(schedule, formatAge)), renderLine(describeCounts(schedule), "muted")]],
  ["Controls", "controls", (schedule) => div(renderControls(schedule, true))],
];

function renderSchedule(schedule) {
  const properties = {
    Function: renderLink(schedule.function, "function", { name: schedule.function }),
    Trigger: capitalize(schedule.trigger.words),
    Expression: schedule.trigger.cron,
    "Next run": formatFuture(schedule.next_run) ?? (schedule.status === "scheduled" ? "After this call" : capitalize(schedule.status)),
    "Last call": renderLastCall(schedule, formatPast),
    Occurrences: describeCounts(schedule) || "None yet",
    "If missed": schedule.missed,
    "On overlap": schedule.overlap,
    Jitter: schedule.jitter,
    Created: formatPast(schedule.created_at),
  };
  return [
    renderItemHeading(["Stored schedules", "schedules"], schedule.id, renderStatus(schedule), renderControls(schedule, false)),
    div({ class: "columns" }, renderPanel("Details", renderProperties(properties)), renderArguments(schedule.arguments)),
  ];
}
