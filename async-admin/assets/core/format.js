// Formats numbers and times. Instants are milliseconds, and are shown in the viewer's zone.

export const [SECOND, MINUTE, HOUR, DAY] = [1e3, 60e3, 3600e3, 86_400e3];

/** Stands for a value that does not exist. */
export const NO_VALUE = "–";

let clockOffset = 0;

/** The viewer's clock may be wrong. */
export const getServerTime = () => Date.now() + clockOffset;

export function setServerTime(instant) {
  clockOffset = instant - Date.now();
}

const compactFormat = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export const formatExactCount = (count) => count.toLocaleString("en");
export const formatCount = (count) => (count < 100_000 ? formatExactCount(count) : compactFormat.format(count));
export const pluralize = (count, noun) => `${formatExactCount(count)} ${noun}${count === 1 ? "" : "s"}`;
export const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const sumBy = (items, getValue) => items.reduce((sum, item) => sum + getValue(item), 0);

export function formatRate(rate) {
  if (rate === 0 || rate >= 10) return formatCount(Math.round(rate));
  return rate.toFixed(rate < 0.1 ? 2 : 1);
}

/** `{ dead: 2, cancelled: 0 }` becomes "2 dead". */
export function formatCounts(counts) {
  const entries = Object.entries(counts).filter(([, count]) => count > 0);
  return entries.map(([label, count]) => `${formatCount(count)} ${label}`).join(", ");
}

/** A measured time, to about two digits. */
export function formatDuration(ms) {
  if (!Number.isFinite(ms)) return NO_VALUE;
  if (ms < 1) return "<1 ms";
  if (ms < 999.5) return `${Math.round(ms)} ms`;
  return ms < MINUTE ? `${(ms / SECOND).toFixed(1)} s` : formatInterval(ms);
}

/** A time interval, in its two largest units. */
export function formatInterval(ms) {
  const units = [[DAY, "d"], [HOUR, "h"], [MINUTE, "m"], [SECOND, "s"]];
  const index = units.findIndex(([size]) => ms >= size);
  if (index < 0) return "<1s";
  const [[size, unit], smaller] = units.slice(index);
  const remainder = smaller ? Math.floor((ms % size) / smaller[0]) : 0;
  return `${Math.floor(ms / size)}${unit}${remainder ? ` ${remainder}${smaller[1]}` : ""}`;
}

/** The functions below take an instant, or the API's text for one. */
const parseInstant = (instant) => new Date(instant).getTime();

export function formatAge(instant) {
  const age = getServerTime() - parseInstant(instant);
  return age < SECOND ? "just now" : `${formatInterval(age)} ago`;
}

export function formatDueTime(instant) {
  const remaining = parseInstant(instant) - getServerTime();
  if (Math.abs(remaining) < SECOND) return "now";
  return remaining > 0 ? `in ${formatInterval(remaining)}` : `${formatInterval(-remaining)} late`;
}

function createFormatter(options) {
  const { format } = new Intl.DateTimeFormat("en-GB", { hourCycle: "h23", ...options });
  return (instant) => format(parseInstant(instant));
}

const MINUTE_FIELDS = { hour: "2-digit", minute: "2-digit" };
const TIME_FIELDS = { ...MINUTE_FIELDS, second: "2-digit" };
const DATE_FIELDS = { day: "numeric", month: "short", year: "numeric" };

export const formatHourAndMinute = createFormatter(MINUTE_FIELDS);
export const formatTime = createFormatter(TIME_FIELDS);
export const formatWeekday = createFormatter({ weekday: "short" });
export const formatDateTime = createFormatter({ weekday: "short", ...DATE_FIELDS, ...TIME_FIELDS });
const formatDate = createFormatter(DATE_FIELDS);

export const VIEWER_ZONE = new Intl.DateTimeFormat().resolvedOptions().timeZone;

/** As briefly as its distance from now allows. */
export function formatInstant(instant) {
  if (formatDate(instant) === formatDate(getServerTime())) return formatTime(instant);
  const isNear = Math.abs(parseInstant(instant) - getServerTime()) < 6 * DAY;
  return isNear ? `${formatWeekday(instant)} ${formatHourAndMinute(instant)}` : formatDate(instant);
}

export const formatPast = (instant) => instant && `${formatDateTime(instant)} (${formatAge(instant)})`;
export const formatFuture = (instant) => instant && `${formatDateTime(instant)} (${formatDueTime(instant)})`;
