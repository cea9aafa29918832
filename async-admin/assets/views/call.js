// One stored call: its arguments, attempts, progress and batch.

import { renderAction } from "../components/controls.js";
import { renderArguments, renderBadge, renderCode, renderItemHeading, renderLink, renderPanel, renderProgress, renderProperties, renderResult } from "../components/layout.js";
import { getJson } from "../core/api.js";
import { tags } from "../core/dom.js";
import { formatFuture, formatPast } from "../core/format.js";

const { b, div, li, ol, p, span } = tags;

export const callView = {
  section: "calls",
  getItemName: (query) => query.id,
  fetchData: ({ id }, options) => getJson("cluster/call", { id }, options),
  render: (result) => renderResult(result, renderCall),
};

export const UNFINISHED_STATES = ["ready", "delayed", "blocked", "pending", "running"];

export const renderCallBadge = (call) => renderBadge(call.is_cancel_requested && call.state === "running" ? "cancelling" : call.state);

/** Requeue has a position of its own, so that it never turns into Cancel under the pointer. */
export function renderCallControls({ id, function: name, state }) {
  const renderChange = (action, verb, warning) =>
    renderAction({ action, verb, warning, target: `${name} ${id}`, path: `cluster/${action.toLowerCase()}`, query: { id } });
  const isDead = state === "dead";
  return [
    isDead && renderChange("Requeue", "Requeued"),
    isDead
      ? renderChange("Discard", "Discarded", "The call is deleted with its arguments and errors. This cannot be undone.")
      : UNFINISHED_STATES.includes(state) && renderChange("Cancel", "Cancelled"),
  ];
}

function renderCall(call) {
  const { id, function: name, batch_id: batchId, schedule_id: scheduleId } = call;
  const properties = {
    Id: span({ class: "code" }, id),
    Function: renderLink(name, "function", { name }),
    Attempts: String(call.attempts),
    Progress: call.progress && renderProgress(call.progress),
    Key: call.limit_key,
    "Unique key": call.unique_key,
    Priority: call.priority !== 0 && String(call.priority),
    Batch: batchId && renderLink(batchId, "batch", { id: batchId }),
    "Waits for": call.state === "pending" && renderLink(`batch ${id}`, "batch", { id }),
    Schedule: scheduleId && renderLink(scheduleId, "schedule", { id: scheduleId }),
    Replica: call.replica_id,
    Created: formatPast(call.created_at),
    Due: call.state === "delayed" ? formatFuture(call.run_at) : call.state !== "pending" && formatPast(call.run_at),
    Finished: formatPast(call.finished_at),
  };
  const isErrorListed = call.failed_attempts.some(({ error }) => error === call.error);
  return [
    renderItemHeading(["Stored calls", "calls"], name, renderCallBadge(call), renderCallControls(call)),
    div({ class: "columns" }, renderPanel("Details", renderProperties(properties)), renderArguments(call.arguments)),
    call.error && !isErrorListed ? renderPanel("Last error", renderCode(call.error, "error")) : null,
    renderPanel("Failed attempts", renderAttempts(call)),
  ];
}

function renderAttempts({ failed_attempts: attempts }) {
  if (!attempts.length) return p({ class: "muted" }, "No attempt has failed.");
  const items = attempts.map(({ attempt, failed_at: failedAt, replica_id: replicaId, error }) =>
    li(
      { "data-key": `${attempt} ${failedAt}` },
      p(b(`Attempt ${attempt}`), span({ class: "muted" }, ` · ${formatPast(failedAt)} · ${replicaId}`)),
      renderCode(error, "error"),
    ),
  );
  const hasGap = attempts.some(({ attempt }, index) => attempt > (attempts[index - 1]?.attempt ?? 0) + 1);
  return [ol({ class: "attempts" }, items.toReversed()), hasGap && p({ class: "muted" }, "Only the first failed attempt and the latest ones are stored.")];
}
