// Searches stored calls, and changes one or all that match.

import { renderButton, renderSearch, renderSelect } from "../components/controls.js";
import { openDialog } from "../components/dialog.js";
import { renderHeading, renderLine, renderLink, renderProgress, renderProperties, renderResult, renderTitle } from "../components/layout.js";
import { renderPagedTable } from "../components/table.js";
import { runWhileBusy } from "../core/actions.js";
import { getJson } from "../core/api.js";
import { tags } from "../core/dom.js";
import { MINUTE, capitalize, formatAge, formatDueTime, formatInstant, getServerTime, pluralize } from "../core/format.js";
import { showNotice } from "../core/notices.js";
import { formatChangedUrl } from "../core/router.js";
import { UNFINISHED_STATES, renderCallBadge, renderCallControls } from "./call.js";

const { a, div, p } = tags;

const STATE_CHOICES = [
  ["", "Any state"],
  [UNFINISHED_STATES.join(), "Unfinished"],
  ...[...UNFINISHED_STATES, "succeeded", "dead", "cancelled"].map((state) => [state, capitalize(state)]),
];

/** `bound` is the parameter that excludes calls which come to match after they were counted. */
const BULK_ACTIONS = [
  { action: "Requeue", verb: "Requeued", states: ["dead"], bound: "finished_before", noun: "dead call", effect: "Each runs again, with all its attempts." },
  { action: "Discard", verb: "Discarded", states: ["dead"], bound: "finished_before", noun: "dead call", effect: "They are deleted. This cannot be undone." },
  { action: "Cancel", verb: "Cancelled", states: UNFINISHED_STATES, bound: "created_before", noun: "unfinished call", effect: "Waiting calls never run, and running calls are signalled. This cannot be undone." },
];
const BULK_TIMEOUT = 10 * MINUTE;

const getFilter = ({ function: name, state, key, batch }) => ({ function: name, state, key, batch });

export const callsView = {
  title: "Stored calls",
  needsCluster: true,
  async fetchData(query, options) {
    const id = query.id?.trim();
    const [list, page] = await Promise.all([
      getJson("functions", {}, options),
      id ? findCall(id, options) : getJson("cluster/calls", { ...getFilter(query), cursor: query.cursor }, options),
    ]);
    const functions = [...list.functions.filter((item) => item.is_durable), ...list.unknown_functions];
    return { page, functionNames: functions.map(({ name }) => name) };
  },
  render(result, query) {
    const hasId = Boolean(query.id?.trim());
    const functionChoices = [["", "Any function"], ...(result.data?.functionNames ?? []).map((name) => [name, name])];
    return [
      renderHeading("Stored calls", div({ class: "controls" }, !hasId && BULK_ACTIONS.map((bulk) => renderBulkButton(bulk, getFilter(query))))),
      div(
        { class: "filters" },
        renderSearch("id", "Call id"),
        // An id identifies one call, so the other filters do not apply.
        !hasId && [
          renderSelect("function", "Function", functionChoices),
          renderSelect("state", "State", STATE_CHOICES),
          renderSearch("key", "Exact key", { hasShortcut: false }),
          query.batch && a({ class: "button", href: formatChangedUrl({ batch: undefined }), title: "Remove this filter" }, `Batch ${query.batch} ✕`),
        ],
      ),
      renderResult(result, ({ page }) => renderPagedTable(page, { title: "Stored calls", columns: COLUMNS, emptyText: "No call matches." })),
    ];
  },
};

async function findCall(id, options) {
  try {
    return { items: [await getJson("cluster/call", { id }, options)] };
  } catch (error) {
    if (error.status === 404) return { items: [] };
    throw error;
  }
}

function describeStateTime({ state, finished_at: finishedAt, run_at: runAt }) {
  if (finishedAt) return formatAge(finishedAt);
  if (state === "delayed") return `due ${formatDueTime(runAt)}`;
  return ["ready", "blocked"].includes(state) ? `due ${formatAge(runAt)}` : "";
}

function renderDetails({ state, progress, error, limit_key: limitKey, unique_key: uniqueKey, schedule_id: scheduleId }) {
  if (progress && state === "running") return renderProgress(progress);
  const labels = [limitKey && `key ${limitKey}`, uniqueKey && `unique key ${uniqueKey}`, scheduleId && `schedule ${scheduleId}`];
  return [renderLine(state !== "succeeded" && error, "error"), renderLine(labels.filter(Boolean).join(" · "), "muted")];
}

const COLUMNS = [
  ["Call", "name", ({ id, function: name }) => [renderTitle(renderLink(name, "call", { id })), renderLine(id, "muted code")]],
  ["State", "time", (call) => [renderTitle(renderCallBadge(call)), renderLine(describeStateTime(call), "muted")]],
  ["Created", "time", (call) => [renderLine(formatInstant(call.created_at)), renderLine(pluralize(call.attempts, "attempt"), "muted")]],
  ["Details", "wide", renderDetails],
  ["Controls", "controls labelled", (call) => div(renderCallControls(call))],
];

function renderBulkButton(bulk, filter) {
  const states = bulk.states.filter((state) => !filter.state || filter.state.split(",").includes(state));
  const onActivate = (control) => runWhileBusy(control, () => confirmBulkChange(bulk, { ...filter, state: states.join() }, control));
  return states.length > 0 && renderButton({ action: `${bulk.action} all`, target: `matching ${bulk.noun}s` }, onActivate);
}

async function confirmBulkChange({ action, verb, bound, noun, effect }, filter, control) {
  const [url, query] = [location.href, { ...filter, [bound]: new Date(getServerTime()).toISOString() }];
  const { count, error } = await getJson("cluster/calls/count", query).catch((error) => ({ error }));
  if (location.href !== url || !control.isConnected || document.querySelector("dialog[open]")) return;
  if (error) return showNotice(`${action} all: ${error.message}. Nothing was changed.`, "failure");
  if (count === 0) return showNotice(`No ${noun} matches.`, "success");
  const target = pluralize(count, noun);
  const properties = { Function: filter.function || "any", State: filter.state.replaceAll(",", ", "), Key: filter.key, Batch: filter.batch };
  openDialog({
    action,
    target,
    isDestructive: action !== "Requeue",
    content: [renderProperties(properties), p(effect)],
    getChange: () => ({
      path: `cluster/calls/${action.toLowerCase()}`,
      query,
      options: { timeoutMs: BULK_TIMEOUT },
      description: `${action}: ${target}`,
      success: (response) => `${verb} ${pluralize(response.count, noun)}${filter.function ? ` of ${filter.function}` : ""}`,
    }),
  });
}
