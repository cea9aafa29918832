// The form that reschedules a job, and previews its next runs.

import { openDialog } from "../components/dialog.js";
import { postJson } from "../core/api.js";
import { tags } from "../core/dom.js";
import { VIEWER_ZONE, capitalize, formatDateTime, formatDueTime } from "../core/format.js";

const { datalist, div, fieldset, input, label, li, ol, option, p, select, span } = tags;

const KINDS = {
  cron: { title: "Cron", fieldLabel: "Expression", example: "0 30 2 * * MON-FRI" },
  fixed_rate: { title: "Fixed rate", fieldLabel: "From one start to the next", example: "1h 30m" },
  fixed_delay: { title: "Fixed delay", fieldLabel: "From the end of one run to the next", example: "45s" },
};
const DIALECTS = ["spring", "quartz", "unix"];

export function openRescheduleDialog({ name, triggers, is_clustered: isClustered }) {
  const findKind = (trigger) => Object.keys(KINDS).find((key) => key in trigger);
  const saved = triggers.find(findKind) ?? {};
  let kind = findKind(saved) ?? "cron";

  // Each kind has its own input, so switching between them loses nothing.
  const inputs = {};
  const zone = input({ name: "zone", value: saved.zone, list: "zones", autocomplete: "off", spellcheck: "false" });
  const dialect = select(
    { name: "dialect", value: saved.dialect?.toLowerCase() ?? "" },
    option({ value: "" }, "Infer"),
    DIALECTS.map((value) => option({ value }, capitalize(value))),
  );
  const zones = datalist({ id: "zones" }, Intl.supportedValuesOf("timeZone").map((value) => option({ value })));
  const groups = Object.entries(KINDS).map(([key, { fieldLabel, example }]) => {
    const attributes = { name: key, value: saved[key], class: "code", placeholder: example, autofocus: key === kind };
    inputs[key] = input({ ...attributes, autocomplete: "off", spellcheck: "false" });
    const cronFields = key === "cron" && div({ class: "fields" }, label("Zone", zone), label("Dialect", dialect), zones);
    return div({ class: "group", "data-kind": key, hidden: key !== kind }, label(fieldLabel, inputs[key]), cronFields);
  });

  function selectKind({ target }) {
    kind = target.value;
    for (const group of groups) group.hidden = group.dataset.kind !== kind;
  }

  function getOptions() {
    const cronFields = kind === "cron" ? { zone: zone.value, dialect: dialect.value } : {};
    return { body: { [kind]: inputs[kind].value, ...cronFields } };
  }

  function renderPreview(preview) {
    if (!preview) return [p({ class: "muted" }, "Type a schedule to see its next five runs.")];
    if (!zone.value.trim()) zone.placeholder = preview.zone ?? "system time";
    const renderRun = (at) => li(formatDateTime(at), span({ class: "muted" }, formatDueTime(at)));
    return [p({ class: "summary" }, capitalize(preview.words)), ol({ "aria-label": "Next five runs" }, preview.next_runs.map(renderRun))];
  }

  const renderKind = ([value, { title }]) => label(input({ type: "radio", name: "kind", value, checked: value === kind, oninput: selectKind }), title);
  const element = div({ class: "preview runs", "aria-live": "polite" });
  const notes = [
    `Times are in ${VIEWER_ZONE}.`,
    triggers.length > 1 && `It replaces all ${triggers.length} triggers.`,
    isClustered ? "The change holds on every replica until it is reset." : "The change holds in this process until it restarts.",
  ];
  openDialog({
    action: "Reschedule",
    target: name,
    content: [
      fieldset({ class: "segments", "aria-label": "Kind of schedule" }, Object.entries(KINDS).map(renderKind)),
      groups,
      element,
      p({ class: "muted" }, notes.filter(Boolean).join(" ")),
    ],
    preview: {
      element,
      fetchData: async () => inputs[kind].value.trim() && postJson("job/preview", { name }, getOptions()),
      render: renderPreview,
    },
    getChange: () => ({ path: "job/reschedule", query: { name }, options: getOptions(), description: `Reschedule: ${name}`, success: `Rescheduled ${name}` }),
  });
}
