// The form that resizes an executor, and previews the effect.

import { openDialog } from "../components/dialog.js";
import { postJson } from "../core/api.js";
import { tags } from "../core/dom.js";
import { formatExactCount, pluralize } from "../core/format.js";

const { div, input, label, p } = tags;

const LABELS = { core_size: "Core size", max_size: "Max size", queue_capacity: "Queue capacity", keep_alive: "Keep-alive" };

export function openResizeDialog({ name, limits }) {
  const getInitialValue = (field) => String(limits[field] ?? "");
  const inputs = Object.keys(LABELS).map((field) =>
    input({
      name: field,
      value: getInitialValue(field),
      placeholder: "not set",
      inputmode: field !== "keep_alive" && "numeric",
      autocomplete: "off",
      autofocus: field === "max_size",
    }),
  );
  // An unchanged field is not sent, so that it cannot undo another operator's change.
  const listChanges = () =>
    inputs.filter((field) => field.value.trim() !== getInitialValue(field.name)).map((field) => [field.name, field.value.trim() || "unset"]);
  const getOptions = () => ({ body: Object.fromEntries(listChanges()) });
  const element = div({ class: "preview", "aria-live": "polite" });

  openDialog({
    action: "Resize",
    target: name,
    content: [
      div({ class: "fields" }, inputs.map((field) => label(LABELS[field.name], field))),
      element,
      p({ class: "muted" }, "Clear a field to unset it. No call is lost. The change holds in this process until it restarts."),
    ],
    preview: { element, fetchData: () => postJson("executor/preview", { name }, getOptions()), render: renderPreview },
    getChange: () =>
      listChanges().length
        ? { path: "executor/resize", query: { name }, options: getOptions(), description: `Resize: ${name}`, success: `Resized ${name}` }
        : undefined,
  });
  inputs.find((field) => field.autofocus).select();
}

function renderPreview(preview) {
  const { max_active: max, max_active_until_full: base, queue_capacity: capacity } = preview;
  const growth = `It grows to ${formatExactCount(max ?? 0)} only while the queue is full. To run more before that, increase the core size.`;
  return [
    p({ class: "summary" }, describeConcurrency(preview)),
    base !== max && p({ class: "warning" }, growth),
    p(`${pluralize(capacity, "call")} can wait. An idle thread above the core size exits after ${preview.keep_alive}.`),
  ].filter(Boolean);
}

function describeConcurrency({ max_active_until_full: base, max_async: maxAsync, max_blocking: maxBlocking }) {
  if (base === null) return "Any number of calls will run at once.";
  if (maxAsync === null) return `${pluralize(base, "call")} will run at once.`;
  return `${formatExactCount(maxAsync)} async and ${pluralize(maxBlocking, "blocking call")} will run at once.`;
}
