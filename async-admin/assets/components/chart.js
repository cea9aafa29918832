// One quantity over time.

import { svgTags, tags } from "../core/dom.js";

const { b, figcaption, figure, span } = tags;
const { path, svg } = svgTags;

const [WIDTH, HEIGHT] = [300, 40];

/** A limit above this multiple of the peak would flatten the line, so it is not drawn. */
const MAX_LIMIT_RATIO = 8;

/**
 * Draws `field` of `points` between the instants `from` and `to`. A point that `startsSegment` is
 * not joined to the one before it. The caption shows `value`, or that of the point `cursor`.
 */
export function renderChart({ points, from, to, cursor }, { field, label, format, value, limit, note }) {
  const peak = Math.max(0, ...points.map((point) => point[field]));
  const showsLimit = limit > 0 && limit <= Math.max(peak, 1) * MAX_LIMIT_RATIO;
  const maxValue = Math.max(showsLimit ? limit : peak * 1.15, peak, 1);
  const computeX = (point) => (((point.at - from) / (to - from)) * WIDTH).toFixed(1);
  const computeY = (level) => (HEIGHT - (level / maxValue) * HEIGHT).toFixed(1);

  const segments = [];
  for (const point of points) {
    if (point.startsSegment || !segments.length) segments.push([]);
    segments.at(-1).push(point);
  }
  const lines = segments.map((segment) => `M${segment.map((point) => `${computeX(point)} ${computeY(point[field])}`).join("L")}`);
  const areas = lines.map((line, index) => `${line}V${HEIGHT}H${computeX(segments[index][0])}Z`);
  return figure(
    { class: `chart ${field} ${peak === 0 ? "flat" : ""}` },
    figcaption(span(label), b(format(cursor ? cursor[field] : value)), span({ class: "muted" }, note)),
    svg(
      { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": `${label} over time, at most ${format(peak)}` },
      path({ class: "area", d: areas.join("") }),
      path({ class: "limit", d: showsLimit && `M0 ${computeY(limit)}H${WIDTH}` }),
      path({ class: "series", d: lines.join("") }),
      path({ class: "cursor", d: cursor && `M${computeX(cursor)} 0V${HEIGHT}` }),
    ),
  );
}
