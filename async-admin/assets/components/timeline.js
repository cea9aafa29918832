// The next 24 hours: an axis above the jobs, and a timeline for each.

import { svgTags } from "../core/dom.js";
import { DAY, HOUR, formatHourAndMinute, formatInstant, formatWeekday, getServerTime } from "../core/format.js";

const { line, svg, text, title } = svgTags;

const MAX_LABELLED_RANGES = 3;
const MIN_DENSE_RANGES = 30;

const computeX = (instant) => `${(Math.max(0, (instant - getServerTime()) / DAY) * 100).toFixed(1)}%`;

/** Every sixth hour on the viewer's clock. */
function listGridlines() {
  const start = new Date(getServerTime()).setMinutes(0, 0, 0);
  const instants = Array.from({ length: 24 }, (_, index) => start + (index + 1) * HOUR);
  return instants.map((at) => ({ at, hour: new Date(at).getHours() })).filter(({ hour }) => hour % 6 === 0);
}

export function renderAxis() {
  const renderLabel = ({ at, hour }) => text({ x: computeX(at), y: "50%" }, hour === 0 ? formatWeekday(at) : formatHourAndMinute(at));
  return svg({ class: "axis", "aria-hidden": "true" }, listGridlines().map(renderLabel));
}

/** Each of `ranges` is the first and the last of runs that are close together. */
export function renderTimeline(ranges) {
  const renderGridline = (x, hour) => line({ class: hour === 0 ? "hour midnight" : "hour", x1: x, x2: x, y2: "100%" });
  const labels = ranges.map(([from, to]) => (from === to ? formatInstant(from) : `${formatInstant(from)} to ${formatInstant(to)}`));
  const renderRange = ([from, to], index) => {
    const [x1, x2] = [from, to].map(Date.parse).map(computeX);
    return line({ class: from === to ? "due" : "due range", x1, x2, y1: "50%", y2: "50%" }, title(labels[index]));
  };
  const suffix = labels.length > MAX_LABELLED_RANGES ? ` and ${labels.length - MAX_LABELLED_RANGES} more` : "";
  const label = labels.length ? `Due ${labels.slice(0, MAX_LABELLED_RANGES).join(", ")}${suffix}` : "Not due";
  return svg(
    { class: `timeline ${ranges.length > MIN_DENSE_RANGES ? "dense" : ""}`, role: "img", "aria-label": label },
    renderGridline(0),
    listGridlines().map(({ at, hour }) => renderGridline(computeX(at), hour)),
    ranges.map(renderRange),
  );
}
