// One job: its counts, its whole last error, and its history.

import { renderAction, renderButton, renderPauseAction } from "../components/controls.js";
import { renderBadge, renderCode, renderItemHeading, renderLink, renderPanel, renderProperties, renderResult } from "../components/layout.js";
import { renderTable } from "../components/table.js";
import { getJson } from "../core/api.js";
import { tags } from "../core/dom.js";
import { capitalize, formatAge, formatCounts, formatDateTime, formatDuration, formatFuture, formatInstant, formatPast, getServerTime, pluralize } from "../core/format.js";
import { openRescheduleDialog } from "../dialogs/reschedule.js";

const { p, span } = tags;

export const jobView = {
  section: "",
  getItemName: (query) => query.name,
  fetchData: ({ name }, options) => getJson("job", { name }, options),
  render: (result) => renderResult(result, renderJob),
};

/** `NaN` for a run that has not started. */
export const computeRunTime = (run) => (run.finished ? Date.parse(run.finished) : getServerTime()) - Date.parse(run.started);

export const describeSchedule = ({ triggers }) => capitalize(triggers.map(({ words }) => words).join(", and ") || "not scheduled");

/** Oldest first, with the active run. The server records a skip before the run that caused it. */
export function listRuns({ history, last_run: lastRun, waiting_since: waitingSince }) {
  const runs = [...(history ?? [])];
  const isRecorded = (run) => run.planned === lastRun.planned && run.started === lastRun.started;
  if (lastRun && !runs.some(isRecorded)) runs.push(lastRun);
  if (waitingSince) runs.push({ outcome: "queued", planned: waitingSince });
  return runs.sort((first, second) => Date.parse(first.planned) - Date.parse(second.planned));
}

export function renderJobBadges({ problem, status, running, is_clustered: isClustered, is_rescheduled: isRescheduled }) {
  const state = problem?.kind ?? (running && status !== "paused" ? "running" : status !== "scheduled" && status);
  return [isClustered && "cluster", isRescheduled && "rescheduled", state].map(renderBadge);
}

export function renderJobControls(job, hasIcon) {
  const subject = { target: job.name, query: { name: job.name } };
  return [
    renderAction({ ...subject, action: "Run now", verb: "Requested a run of", icon: hasIcon && "run", path: "job/run" }),
    renderPauseAction(job.status === "paused", "job", { ...subject, hasIcon }),
    renderButton({ ...subject, action: "Reschedule", icon: hasIcon && "clock" }, () => openRescheduleDialog(job)),
  ];
}

const HISTORY = {
  title: "History",
  emptyText: "No run yet.",
  getKey: (run) => run.key,
  columns: [
    ["Due", "time", (run) => span({ title: formatDateTime(run.planned) }, formatInstant(run.planned))],
    ["Outcome", "wide", renderOutcome],
    ["Late by", "number", (run) => formatDuration(Date.parse(run.started) - Date.parse(run.planned))],
    ["Took", "number", (run) => formatDuration(computeRunTime(run))],
  ],
};

function renderOutcome({ outcome, error, missed_count: missedCount }) {
  return [renderBadge(outcome), missedCount > 1 && ` ${pluralize(missedCount, "occurrence")}`, error && p({ class: "error multiline" }, error)];
}

function renderJob(job) {
  const { name, last_failure: failure } = job;
  const reset = { action: "Reset schedule", target: name, verb: "Reset the schedule of", path: "job/reset", query: { name } };
  // Several runs can have one planned time.
  const groups = Object.values(Object.groupBy(listRuns(job), (run) => run.planned));
  const runs = groups.flatMap((group) => group.map((run, index) => ({ ...run, key: `${run.planned} ${index}` })));
  return [
    renderItemHeading(["Overview", ""], name, renderJobBadges(job), job.is_rescheduled && renderAction(reset), renderJobControls(job, false)),
    renderPanel("Details", renderProperties(listProperties(job))),
    failure && renderPanel(`Last error, ${formatAge(failure.finished ?? failure.planned)}`, renderCode(failure.error, "error")),
    renderPanel("History", renderTable({ ...HISTORY, items: runs.toReversed() })),
  ];
}

function listProperties(job) {
  const { successes: succeeded, failures: failed, rejected, skipped, missed, executor } = job;
  return {
    Problem: job.problem && capitalize(job.problem.message),
    Schedule: describeSchedule(job),
    Expression: job.triggers.flatMap(({ cron }) => cron ?? []).join("; "),
    Function: job.function,
    Executor: renderLink(executor, "functions", { executor }),
    Cluster: job.is_clustered && "Each occurrence runs on one replica. The history is the cluster's, and the counts are this replica's.",
    "Active runs": job.running > 1 && String(job.running),
    "Hung since": formatPast(job.hung_since),
    "Next run": formatFuture(job.next_run) ?? (job.status === "scheduled" ? "After this run" : capitalize(job.status)),
    "Last success": formatPast(job.last_success) ?? "None since start-up",
    "Since start-up": formatCounts({ succeeded, failed, rejected, skipped, missed }) || "No runs",
  };
}
