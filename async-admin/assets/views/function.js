// One function: its options, counts, durations and running calls.

import { renderBar, renderItemHeading, renderLink, renderPanel, renderProperties, renderResult } from "../components/layout.js";
import { ApiError, getJson } from "../core/api.js";
import { tags } from "../core/dom.js";
import { SECOND, formatCount, formatCounts, formatDuration, formatInterval, pluralize } from "../core/format.js";
import { countWaitingCalls, fetchRunningCalls, formatMeanTime, formatRecentRate, renderFunctionBadges, renderFunctionControls, renderRunningCalls } from "./functions.js";

const { div, li, ol, p, span } = tags;

export const functionView = {
  section: "functions",
  getItemName: (query) => query.name,
  async fetchData({ name, module, executor }, options) {
    const [{ functions }, calls] = await Promise.all([getJson("functions", {}, options), fetchRunningCalls({ executor, function: name }, options)]);
    // A stored call has only its function's name.
    const isMatch = (item) => item.name === name && (module ? item.module === module && item.executor === executor : item.is_durable);
    const item = functions.find(isMatch) ?? functions.find((candidate) => candidate.name === name);
    if (!item) throw new ApiError(undefined, { error: `this build has no function \`${name}\`` });
    return { item, calls };
  },
  render: (result) => renderResult(result, renderFunction),
};

function renderFunction({ item, calls }) {
  const { name, executor, stored, completed, failed, rejected, cancelled } = item;
  const definition = {
    Executor: renderLink(executor, "functions", { executor }),
    Module: item.module,
    Kind: item.is_async ? "async fn" : "fn",
    ...Object.fromEntries(item.options),
  };
  const activity = {
    Running: formatCount(item.active),
    Waiting: formatCounts(countWaitingCalls(item)) || "0",
    "Last minute": `${formatRecentRate(item, "completed")} done, ${formatRecentRate(item, "failed")} failed`,
    "Mean time": `${formatMeanTime(item, "seconds_running")} running, ${formatMeanTime(item, "seconds_waiting")} waiting`,
    "Since start-up": formatCounts({ done: completed, failed, "timed out": item.timed_out, rejected, cancelled }) || "No calls",
  };
  return [
    renderItemHeading(["Functions", "functions"], name, renderFunctionBadges(item), renderFunctionControls(item, false)),
    div(
      { class: "columns" },
      renderPanel("Definition", renderProperties(definition)),
      renderPanel("Activity", renderProperties(activity)),
      stored && renderPanel("Stored calls", renderProperties(listStoredCounts(name, stored))),
      renderPanel("Run time", renderHistogram(item)),
    ),
    renderRunningCalls(calls),
  ];
}

function listStoredCounts(name, stored) {
  const states = { Ready: "ready", Delayed: "delayed", Blocked: "blocked", Pending: "pending", Running: "running", Dead: "dead" };
  const links = Object.entries(states).map(([label, state]) => [label, renderLink(formatCount(stored[state]), "calls", { function: name, state })]);
  const wait = stored.oldest_waiting_seconds;
  return { ...Object.fromEntries(links), "Longest wait": wait === null ? "None" : formatInterval(wait * SECOND) };
}

function renderHistogram({ run_time_buckets: buckets, timed }) {
  const renderBucket = ([seconds, count]) => {
    const label = seconds > 1e9 ? "longer" : `under ${seconds < 1e-3 ? `${Math.round(seconds * 1e6)} µs` : formatDuration(seconds * SECOND)}`;
    return li(span(label), renderBar(count, timed, label), span({ class: "muted" }, `${Math.round((100 * count) / timed)}%`));
  };
  return [ol({ class: "histogram" }, buckets.map(renderBucket)), p({ class: "muted" }, `From a sample of ${pluralize(timed, "call")} since start-up.`)];
}
