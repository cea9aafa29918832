// Batches: the list, and one batch.

import { renderAction } from "../components/controls.js";
import { renderBadge, renderHeading, renderItemHeading, renderLine, renderLink, renderPanel, renderProgress, renderProperties, renderResult, renderTitle } from "../components/layout.js";
import { renderPagedTable } from "../components/table.js";
import { getJson } from "../core/api.js";
import { tags } from "../core/dom.js";
import { formatAge, formatCount, formatCounts, formatInstant, formatPast } from "../core/format.js";
import { UNFINISHED_STATES } from "./call.js";

const { div } = tags;

export const batchesView = {
  title: "Batches",
  needsCluster: true,
  fetchData: ({ cursor }, options) => getJson("cluster/batches", { cursor }, options),
  render: (result) => [
    renderHeading("Batches"),
    renderResult(result, (page) => renderPagedTable(page, { title: "Batches", columns: COLUMNS, emptyText: "No batch is stored." })),
  ],
};

export const batchView = {
  section: "batches",
  getItemName: (query) => query.id,
  fetchData: ({ id }, options) => getJson("cluster/batch", { id }, options),
  render: (result) => renderResult(result, renderBatch),
};

const countFinished = ({ succeeded, dead, cancelled }) => succeeded + dead + cancelled;

function renderState({ finished_at: finishedAt, is_cancelled: isCancelled }) {
  if (isCancelled) return renderBadge(finishedAt ? "cancelled" : "cancelling");
  return renderBadge(finishedAt ? "finished" : "running");
}

function renderBatchProgress(batch) {
  const { total, succeeded, dead, cancelled } = batch;
  return renderProgress({ completed: countFinished(batch), total, message: formatCounts({ succeeded, dead, cancelled }) });
}

function renderControls({ id, finished_at: finishedAt, is_cancelled: isCancelled }) {
  const warning = "Its waiting members never run, and its running members are signalled. This cannot be undone.";
  const change = { action: "Cancel", verb: "Cancelled", target: `batch ${id}`, path: "cluster/batch/cancel", query: { id }, warning };
  return !finishedAt && !isCancelled && renderAction(change);
}

const COLUMNS = [
  ["Batch", "name", ({ id, continuation }) => [renderTitle(renderLink(id, "batch", { id })), renderLine(continuation ? `then ${continuation}` : "no continuation", "muted")]],
  ["State", "time", (batch) => [renderTitle(renderState(batch)), renderLine(batch.finished_at && formatAge(batch.finished_at), "muted")]],
  ["Created", "time", ({ created_at: createdAt }) => [renderLine(formatInstant(createdAt)), renderLine(formatAge(createdAt), "muted")]],
  ["Members", "wide", renderBatchProgress],
  ["Controls", "controls", (batch) => div(renderControls(batch))],
];

function renderBatch(batch) {
  const { id, total, continuation } = batch;
  const renderMembers = (count, state) => renderLink(formatCount(count), "calls", { batch: id, state });
  const details = {
    Progress: renderBatchProgress(batch),
    Continuation: continuation ? renderLink(continuation, "call", { id }) : "None",
    "Skipped (key taken)": formatCount(batch.skipped),
    Created: formatPast(batch.created_at),
    Finished: formatPast(batch.finished_at),
  };
  const members = {
    All: renderMembers(total),
    Unfinished: renderMembers(total - countFinished(batch), UNFINISHED_STATES.join()),
    Succeeded: renderMembers(batch.succeeded, "succeeded"),
    Dead: renderMembers(batch.dead, "dead"),
    Cancelled: renderMembers(batch.cancelled, "cancelled"),
  };
  return [
    renderItemHeading(["Batches", "batches"], id, renderState(batch), renderControls(batch)),
    div({ class: "columns" }, renderPanel("Details", renderProperties(details)), renderPanel("Members", renderProperties(members))),
  ];
}
