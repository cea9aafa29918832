// The table of jobs. The server filters and pages, so the page holds only what it shows.

import { renderSearch, renderSegments } from "../components/controls.js";
import { renderHeading, renderLine, renderLink, renderResult, renderTitle } from "../components/layout.js";
import { renderFooter, renderPageLink, renderTable } from "../components/table.js";
import { renderAxis, renderTimeline } from "../components/timeline.js";
import { getJson } from "../core/api.js";
import { tags } from "../core/dom.js";
import { NO_VALUE, SECOND, capitalize, formatAge, formatCount, formatCounts, formatDateTime, formatDueTime, formatDuration, formatInstant, formatInterval } from "../core/format.js";
import { computeRunTime, describeSchedule, listRuns, renderJobBadges, renderJobControls } from "./job.js";

const { b, div, i, p, section, span } = tags;

const PAGE_SIZE = 25;
const MAX_OUTCOME_MARKS = 40;
const LEGEND = { succeeded: "Succeeded", failed: "Failed", skipped: "Skipped or missed", running: "Running" };

/** Timelines change slowly, so they are requested only this often, or when a schedule changes. */
const TIMELINE_TIME_TO_LIVE = 20 * SECOND;

let timelineCache = { expiresAt: 0 };

const getSchedules = (jobs) => JSON.stringify(jobs.map(({ name, status, triggers }) => [name, status, triggers]));

export async function fetchJobs({ search, show, offset }, options) {
  const fetchPage = (timeline) => getJson("jobs", { search, show, offset, limit: PAGE_SIZE, timeline }, options);
  let page = performance.now() < timelineCache.expiresAt && (await fetchPage(false));
  if (!page || getSchedules(page.jobs) !== timelineCache.schedules) {
    page = await fetchPage(true);
    const timelines = page.jobs.map((job) => job.timeline);
    timelineCache = { timelines, schedules: getSchedules(page.jobs), expiresAt: performance.now() + TIMELINE_TIME_TO_LIVE };
  }
  const jobs = page.jobs.map((job, index) => ({ ...job, timeline: timelineCache.timelines[index] }));
  return { jobs, total: page.total, offset: Number(offset || 0) };
}

export function renderJobs(result, counts) {
  const choices = Object.entries(counts).map(([name, count]) => [name === "all" ? "" : name, `${capitalize(name)} `, b(formatCount(count))]);
  return section(
    { class: "jobs", "aria-label": "Jobs" },
    renderHeading("Jobs", renderSegments("show", "Show", choices), renderSearch("search", "Find a job")),
    renderResult(result, renderPage),
  );
}

function renderPage({ jobs, total, offset }) {
  const columns = [
    ["Job", "name", (job) => [renderTitle(renderLink(job.name, "job", { name: job.name }), renderJobBadges(job)), renderLine(describeSchedule(job), "muted")]],
    ["Recent runs", "wide", (job) => [renderOutcomes(listRuns(job).slice(-MAX_OUTCOME_MARKS)), renderLastRun(job)]],
    ["Next run", "time", renderNextRun],
    [div("Next 24 hours", renderAxis()), "day", (job) => renderTimeline(job.timeline)],
    ["Controls", "controls", (job) => div(renderJobControls(job, true))],
  ];
  const end = offset + jobs.length;
  const legend = Object.entries(LEGEND).map(([outcome, label]) => span(i({ class: outcome }), label));
  const pager = [
    p({ class: "muted" }, jobs.length > 0 && `${formatCount(offset + 1)}–${formatCount(end)} of ${formatCount(total)}`),
    renderPageLink("Previous", offset > 0 ? { offset: Math.max(0, Math.min(offset, total) - PAGE_SIZE) || undefined } : undefined),
    renderPageLink("Next", end < total ? { offset: end } : undefined),
  ];
  return div(
    { class: "card" },
    renderTable({ title: "Jobs", columns, items: jobs, getKey: (job) => job.name, emptyText: "No job matches." }),
    renderFooter(p({ class: "legend muted", "aria-hidden": "true" }, legend), (total > PAGE_SIZE || offset > 0) && pager),
  );
}

function renderNextRun({ next_run: nextRun, running, status }) {
  const fallback = running && status === "scheduled" ? "after this run" : NO_VALUE;
  return [renderLine(nextRun ? formatDueTime(nextRun) : fallback), renderLine(nextRun && formatInstant(nextRun), "muted")];
}

function renderOutcomes(runs) {
  const groups = Object.entries(Object.groupBy(runs, (run) => run.outcome));
  const label = formatCounts(Object.fromEntries(groups.map(([outcome, { length }]) => [outcome, length])));
  return div(
    { class: "outcomes", role: "img", "aria-label": label || "No runs yet" },
    Array.from({ length: MAX_OUTCOME_MARKS - runs.length }, () => i()),
    runs.map(({ outcome, planned }) => i({ class: outcome, title: `${capitalize(outcome)}, due ${formatDateTime(planned)}` })),
  );
}

function renderLastRun(job) {
  const { last_failure: failure, last_success: success } = job;
  const failedAt = failure && (failure.finished ?? failure.planned);
  const isFailing = failure && !(Date.parse(success) > Date.parse(failedAt));
  if (isFailing) return renderLine(`${capitalize(formatAge(failedAt))}: ${failure.error}`, "muted error");
  return renderLine(describeLastRun(job) + (failure ? ` · failed ${formatAge(failedAt)}: ${failure.error}` : ""), "muted");
}

function describeLastRun({ last_run: run, last_success: success, waiting_since: waitingSince, executor }) {
  if (run?.outcome === "running") return `Running for ${formatInterval(computeRunTime(run))}`;
  if (waitingSince) return `Waiting for ${executor}`;
  if (run?.outcome === "succeeded") return `Succeeded ${formatAge(run.finished)} in ${formatDuration(computeRunTime(run))}`;
  return success ? `Succeeded ${formatAge(success)}` : "No run since start-up";
}
