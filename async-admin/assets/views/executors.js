// A card for each executor.

import { renderChart } from "../components/chart.js";
import { renderButton } from "../components/controls.js";
import { renderBadge, renderHeading, renderLine, renderLink } from "../components/layout.js";
import { tags } from "../core/dom.js";
import { MINUTE, SECOND, capitalize, formatCount, formatDuration, formatInterval, formatRate, formatTime, pluralize } from "../core/format.js";
import { requestRender } from "../core/session.js";
import { openResizeDialog } from "../dialogs/resize.js";

const { article, dd, div, dl, dt, h3, header, p, section, span } = tags;

/** The charts' window grows from the first to the second as samples arrive. */
const [MIN_WINDOW, MAX_WINDOW] = [30 * SECOND, 5 * MINUTE];

/** Samples further apart than this have an outage between them. */
const MAX_SAMPLE_GAP = 3 * SECOND;

/** Mean times need more samples than rates, since only some calls are timed. */
const [RATE_SAMPLE_COUNT, MEAN_SAMPLE_COUNT] = [5, 30];

const pointsByExecutor = new Map();
let latestSampleTime;

/** The executor under the pointer, and the pointer's position as a fraction of its charts. */
let hovered;

/** The server needs to send only later samples. */
export const getLatestSampleTime = () => latestSampleTime;

export function recordSamples(overview) {
  const now = Date.parse(overview.now);
  if (Date.parse(latestSampleTime) > now) latestSampleTime = undefined;
  for (const { name, samples } of overview.executors) {
    const points = (pointsByExecutor.get(name) ?? []).filter(({ at }) => at > now - MAX_WINDOW && at <= now);
    for (const sample of samples) {
      const [last, point] = [points.at(-1), { ...sample, at: Date.parse(sample.at), serverStart: overview.started_at }];
      if (last?.at >= point.at || point.at <= now - MAX_WINDOW) continue;
      const startsSegment = last?.serverStart !== point.serverStart || point.at - last.at > MAX_SAMPLE_GAP;
      points.push({ ...point, startsSegment, rejections: startsSegment ? 0 : computeRate("rejected", last, point) });
      latestSampleTime = sample.at;
    }
    pointsByExecutor.set(name, points);
  }
}

const computeRate = (field, first, last) => (last ? ((last[field] - first[field]) * SECOND) / (last.at - first.at || 1) : 0);

/** The first and the last of the latest `count` intervals, within one segment. */
function getRecentPoints(name, count) {
  const points = pointsByExecutor.get(name).slice(-1 - count);
  return [points.findLast((point) => point.startsSegment) ?? points[0], points.at(-1)];
}

export const computeThroughput = ({ name }) => computeRate("completed", ...getRecentPoints(name, RATE_SAMPLE_COUNT));

function formatMeanTime(name, field) {
  const [first, last] = getRecentPoints(name, MEAN_SAMPLE_COUNT);
  return formatDuration(last && ((last[field] - first[field]) * SECOND) / (last.timed - first.timed));
}

export function renderExecutors(overview) {
  const now = Date.parse(overview.now);
  const to = now - Date.parse(latestSampleTime) < MAX_SAMPLE_GAP ? Date.parse(latestSampleTime) : now;
  const from = Math.min(to - MIN_WINDOW, ...overview.executors.map(({ name }) => pointsByExecutor.get(name)[0]?.at ?? to));
  const window = to - from > MAX_WINDOW - 5 * SECOND ? MAX_WINDOW : to - from;
  return section(
    { "aria-label": "Executors" },
    renderHeading("Executors", p({ class: "muted" }, `The last ${formatInterval(window)}`)),
    div({ class: "executors" }, overview.executors.map((executor) => renderCard(executor, overview, from, to))),
  );
}

function renderCard(executor, { health, cluster }, from, to) {
  const { name, kind, threads, stall } = executor;
  const points = pointsByExecutor.get(name);
  const cursor = hovered?.name === name ? points.find(({ at }) => at >= from + hovered.fraction * (to - from)) : undefined;
  const problem = health.components.executors.details.problems.find((candidate) => candidate.name === name);
  const totals = {
    Done: `${formatRate(computeThroughput(executor))}/s`,
    Wait: formatMeanTime(name, "seconds_waiting"),
    Run: formatMeanTime(name, "seconds_running"),
    Failed: formatCount(executor.failed),
  };
  const description = capitalize(kind.replaceAll("_", " ")) + (threads ? ` · ${pluralize(threads, "thread")}` : "");
  const subtitle = stall ? `No call has finished for ${formatInterval(stall.seconds * SECOND)}` : description;
  return article(
    { class: `executor card ${problem ? "has-problem" : ""}`, "data-key": name, "aria-label": name },
    header(
      div(
        h3({ class: "title" }, renderLink(name, "functions", { executor: name }), renderBadge(problem?.kind)),
        renderLine(cursor ? `At ${formatTime(cursor.at)}` : subtitle, "muted"),
      ),
      kind !== "inline" && renderButton({ action: "Resize", target: name }, () => openResizeDialog(executor)),
    ),
    renderCharts(executor, { points, from, to, cursor }),
    dl(Object.entries(totals).map(([label, value]) => div(dt(label), dd(value)))),
    cluster && renderStoredCounts(name, cluster),
  );
}

function renderCharts(executor, plot) {
  const { name, limits, active, queued, limited, queue_capacity: capacity } = executor;
  // A pool with no size has one limit for each kind of call, and their sum would mislead.
  const limit = limits.max_size ?? limits.core_size;
  const setHovered = (value) => {
    hovered = value;
    requestRender();
  };
  const onpointermove = ({ clientX, currentTarget }) => {
    const { left, width } = currentTarget.getBoundingClientRect();
    setHovered({ name, fraction: (clientX - left) / width });
  };
  const charts = [
    { field: "active", label: "Busy", value: active, limit, note: limit !== null && `of ${formatCount(limit)}` },
    {
      field: "queued",
      label: "Queued",
      value: queued,
      limit: capacity,
      note: `${limited ? `+ ${formatCount(limited)} limited ` : ""}of ${formatCount(capacity)}`,
    },
    {
      field: "rejections",
      label: "Rejected",
      format: (rate) => `${formatRate(rate)}/s`,
      value: plot.points.at(-1)?.rejections ?? 0,
      note: `· ${formatCount((plot.cursor ?? executor).rejected)} in all`,
    },
  ];
  return div(
    { class: "charts", onpointermove, onpointerleave: () => setHovered(undefined) },
    charts.map((chart) => renderChart(plot, { format: formatCount, ...chart })),
  );
}

function renderStoredCounts(name, { queues }) {
  const queue = queues?.find(({ executor }) => executor === name);
  if (!queue) return p({ class: "stored muted" }, queues ? "No durable functions" : "Stored calls are unknown");
  const counts = `${formatCount(queue.waiting)} waiting · ${formatCount(queue.dead)} dead`;
  return p({ class: "stored" }, span({ class: "muted" }, "Stored"), renderLink(counts, "functions", { executor: name }));
}
