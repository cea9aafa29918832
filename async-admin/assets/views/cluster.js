// The cluster's queues, replicas and leases.

import { renderBadge, renderHeading, renderLine, renderLink, renderPanel, renderTitle } from "../components/layout.js";
import { renderTable } from "../components/table.js";
import { tags } from "../core/dom.js";
import { NO_VALUE, SECOND, capitalize, formatAge, formatCount, formatDueTime, formatInterval, getServerTime } from "../core/format.js";

const { div, p, section } = tags;

const QUEUES = {
  title: "Queues",
  emptyText: "No function is durable.",
  getKey: (queue) => queue.executor,
  columns: [
    ["Executor", "name", ({ executor }) => renderLine(executor)],
    ["Waiting", "number", (queue) => formatCount(queue.waiting)],
    ["Oldest", "number", ({ oldest_waiting_seconds: wait }) => (wait === null ? NO_VALUE : formatInterval(wait * SECOND))],
    ["Running", "number", (queue) => formatCount(queue.running)],
    ["Dead", "number", ({ dead }) => (dead ? renderLink(formatCount(dead), "calls", { state: "dead" }) : "0")],
  ],
};

const REPLICAS = {
  title: "Replicas",
  emptyText: "No replica has sent a heartbeat.",
  getKey: (replica) => replica.id,
  columns: [
    ["Replica", "name", (replica) => renderTitle(renderLine(replica.id), replica.is_self && renderBadge("this replica"))],
    ["Last seen", "number", (replica) => formatAge(replica.last_seen)],
  ],
};

const LEASES = {
  title: "Leases",
  emptyText: "No cluster job is running.",
  getKey: (lease) => lease.job,
  columns: [
    ["Job", "name", (lease) => [renderLine(lease.job), renderLine(lease.holder, "muted")]],
    ["Held for", "number", (lease) => formatInterval(getServerTime() - Date.parse(lease.since))],
    ["Ends", "number", (lease) => formatDueTime(lease.until)],
  ],
};

export function renderCluster({ fault, queues, replicas, leases }) {
  const renderList = (table, items) => renderPanel(table.title, renderTable({ ...table, items }));
  return section(
    { "aria-label": "Cluster" },
    renderHeading("Cluster", p({ class: "error" }, capitalize(fault ?? ""))),
    queues && div({ class: "cluster" }, renderList(QUEUES, queues), renderList(REPLICAS, replicas), renderList(LEASES, leases)),
  );
}
