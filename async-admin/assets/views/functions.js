// Every function with its load, and the calls that are running.

import { renderPauseAction, renderSearch, renderSelect } from "../components/controls.js";
import { renderBadge, renderBar, renderHeading, renderLine, renderLink, renderProgress, renderResult, renderTitle } from "../components/layout.js";
import { renderTable } from "../components/table.js";
import { getJson } from "../core/api.js";
import { tags } from "../core/dom.js";
import { NO_VALUE, SECOND, formatCount, formatCounts, formatDuration, formatInterval, formatRate, sumBy } from "../core/format.js";
import { session } from "../core/session.js";

const { div, p } = tags;

const MAX_RUNNING_CALLS = 25;

export const functionsView = {
  title: "Functions",
  async fetchData({ executor, search = "" }, options) {
    const [list, calls] = await Promise.all([getJson("functions", {}, options), fetchRunningCalls({ executor }, options)]);
    const hasName = (name) => name.toLowerCase().includes(search.trim().toLowerCase());
    const functions = [...list.functions, ...list.unknown_functions];
    return {
      functions: functions.filter((item) => hasName(item.name) && (!executor || item.executor === executor)),
      calls: calls.filter((call) => hasName(call.function)),
    };
  },
  render(result, query) {
    const executors = [["", "Any executor"], ...session.overview.executors.map(({ name }) => [name, name])];
    return [
      renderHeading("Functions", renderSelect("executor", "Executor", executors), renderSearch("search", "Find a function")),
      renderResult(result, ({ functions, calls }) => [renderFunctions(functions, query), renderRunningCalls(calls)]),
    ];
  },
};

export const fetchRunningCalls = async (filter, options) => (await getJson("running", { ...filter, limit: MAX_RUNNING_CALLS }, options)).calls;

/** The number of waiting calls for each cause. */
export function countWaitingCalls({ options = [], queued = 0, limited, debouncing, backing_off: backingOff, stored }) {
  const limits = options.map(([name]) => name).filter((name) => ["max_concurrency", "rate_limit"].includes(name));
  const due = stored?.ready ?? 0;
  return {
    "while paused": stored?.is_paused ? due : 0,
    "for a permit": queued + (stored?.is_paused ? 0 : due),
    [`for ${limits.join(" or ") || "a limit"}`]: (limited ?? 0) + (stored?.blocked ?? 0),
    "for debounce": debouncing ?? 0,
    "for a retry": backingOff ?? 0,
    "for a delay or retry": stored?.delayed ?? 0,
    "for a batch": stored?.pending ?? 0,
  };
}

/** Over the last minute, or since start-up if no call was timed in it. */
export function formatMeanTime(item, field) {
  const source = item.recent.timed ? item.recent : item;
  return formatDuration((source[field] * SECOND) / source.timed);
}

export const formatRecentRate = ({ recent }, field) => `${formatRate(recent[field] / Math.max(recent.seconds, 1))}/s`;

export const renderFunctionBadges = ({ executor, is_durable: isDurable, stored }) =>
  [!executor && "unknown", isDurable && "durable", stored?.is_paused && "paused"].map(renderBadge);

export const renderFunctionControls = ({ name, stored }, hasIcon) =>
  stored && renderPauseAction(stored.is_paused, "function", { target: name, query: { name }, hasIcon });

function renderName(item) {
  const { name, module, executor, options } = item;
  const link = executor ? renderLink(name, "function", { name, module, executor }) : renderLink(name, "calls", { function: name });
  const details = executor ? [executor, ...options.map((option) => option.join(" = "))].join(" · ") : "This build does not have it.";
  return [renderTitle(link, renderFunctionBadges(item)), renderLine(details, "muted")];
}

function renderRunning({ executor: name, active, stored }) {
  if (!name) return [renderLine(formatCount(stored.running)), renderLine("on other replicas", "muted")];
  const executor = session.overview.executors.find((candidate) => candidate.name === name);
  const permitCount = executor?.limits.max_size ?? executor?.limits.core_size;
  const text = permitCount ? `${formatCount(active)} of ${formatCount(permitCount)}` : formatCount(active);
  return [renderLine(text), renderBar(active, permitCount ?? executor?.active, `Share of ${name}`)];
}

function renderWaiting(item) {
  const counts = countWaitingCalls(item);
  return [renderLine(formatCount(sumBy(Object.values(counts), Number))), renderLine(formatCounts(counts), "muted")];
}

function renderFailures({ name, recent, failed = 0, timed_out: timedOut = 0, rejected, stored }) {
  const percentage = recent?.failed ? `${formatRate((100 * recent.failed) / recent.completed)}% recently` : "";
  const deadLink = stored?.dead > 0 && renderLink(`${formatCount(stored.dead)} dead`, "calls", { function: name, state: "dead" });
  const details = [percentage, formatCounts({ "timed out": timedOut, rejected })].filter(Boolean).join(", ");
  return [p({ class: "line" }, formatCount(failed), deadLink && " · ", deadLink), renderLine(details, "muted")];
}

const FUNCTION_COLUMNS = [
  ["Function", "name", renderName],
  ["Running", "count", renderRunning],
  ["Waiting", "summary", renderWaiting],
  ["Done", "count", (item) => (item.recent ? [renderLine(formatRecentRate(item, "completed")), renderLine(`${formatCount(item.completed)} in all`, "muted")] : NO_VALUE)],
  ["Failed", "failures", renderFailures],
  ["Run time", "count", (item) => (item.recent ? [renderLine(formatMeanTime(item, "seconds_running")), renderLine(`wait ${formatMeanTime(item, "seconds_waiting")}`, "muted")] : NO_VALUE)],
  ["Controls", "controls single", (item) => div(renderFunctionControls(item, true))],
];

function renderFunctions(items, { executor, search }) {
  const emptyText = executor && !search ? "No function uses this executor. Its jobs and closures are listed below while they run." : "No function matches.";
  const getKey = (item) => JSON.stringify([item.name, item.module, item.executor]);
  return div({ class: "card" }, renderTable({ title: "Functions", columns: FUNCTION_COLUMNS, items, getKey, emptyText }));
}

const RUNNING_COLUMNS = [
  [
    "Call",
    "name",
    ({ id, function: name, is_stored: isStored, executor }) => [
      renderTitle(isStored ? renderLink(name, "call", { id }) : renderLine(name)),
      renderLine(`${executor} · ${id}`, "muted"),
    ],
  ],
  ["Age", "count", (call) => formatInterval(call.age_seconds * SECOND)],
  ["Attempt", "count", (call) => String(call.attempt)],
  ["Progress", "wide", ({ progress }) => (progress ? renderProgress(progress) : NO_VALUE)],
];

export function renderRunningCalls(items) {
  const table = { title: "Running calls", columns: RUNNING_COLUMNS, items, getKey: (call) => `${call.id} ${call.attempt}`, emptyText: "No call is running." };
  return [
    renderHeading("Running calls", p({ class: "muted" }, `The oldest ${MAX_RUNNING_CALLS} in this process`)),
    div({ class: "card" }, renderTable(table)),
  ];
}
