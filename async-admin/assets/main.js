// Signs in, selects the view for the URL, and keeps it current.

import "./core/theme.js";
import { closeDialogs } from "./components/dialog.js";
import { getJson, getToken, removeToken, setToken } from "./core/api.js";
import { tags } from "./core/dom.js";
import { capitalize, formatInstant, setServerTime } from "./core/format.js";
import { updatePage } from "./core/patch.js";
import { Poller } from "./core/poller.js";
import { formatUrl, getRoute } from "./core/router.js";
import { canChange, session } from "./core/session.js";
import { batchView, batchesView } from "./views/batches.js";
import { callView } from "./views/call.js";
import { callsView } from "./views/calls.js";
import { getLatestSampleTime, recordSamples } from "./views/executors.js";
import { functionView } from "./views/function.js";
import { functionsView } from "./views/functions.js";
import { countProblems } from "./views/health.js";
import { jobView } from "./views/job.js";
import { overviewView } from "./views/overview.js";
import { scheduleView, schedulesView } from "./views/schedules.js";

/**
 * By path. A view has `fetchData(query, options)` and `render(result, query)`. One with a `title` is
 * in the navigation. One that shows a single item has `getItemName(query)`, and its list's path as
 * `section`.
 */
const VIEWS = new Map([
  ["", overviewView],
  ["job", jobView],
  ["functions", functionsView],
  ["function", functionView],
  ["calls", callsView],
  ["call", callView],
  ["schedules", schedulesView],
  ["schedule", scheduleView],
  ["batches", batchesView],
  ["batch", batchView],
]);

const STALENESS_CHECK_INTERVAL_MS = 200;

const getElement = (id) => document.getElementById(id);
const signInForm = getElement("sign-in-form");

/** The URL's view and query, and the `result` of fetching its data. */
let current = {};
let isSignedOut = false;
let isRenderScheduled = false;

/** By URL, for Back and Forward. The browser's own restoration would come before the data. */
const scrollOffsets = new Map();
history.scrollRestoration = "manual";

const overviewPoller = new Poller(
  (options) => getJson("overview", { since: getLatestSampleTime() }, options),
  ({ data, error }) => {
    if (error?.isUnauthenticated) return showSignIn(error);
    if (error) return;
    const isFirst = !session.overview;
    session.overview = data;
    setServerTime(Date.parse(data.now));
    recordSamples(data);
    if (isFirst) viewPoller.refresh();
    renderPage();
  },
);

const viewPoller = new Poller(
  (options) => current.view.fetchData(current.query, options),
  ({ data, error }) => {
    if (error?.isUnauthenticated) return showSignIn(error);
    const { isLoading } = current.result;
    // During an outage the last data stays, and the header says how old it is.
    if (error?.isUnreachable && !isLoading && current.result.data) return;
    current.result = { data, error };
    renderPage(isLoading);
    if (current.scrollOffset !== undefined) scrollTo(0, current.scrollOffset);
    current.scrollOffset = undefined;
  },
);

function refreshData() {
  if (isSignedOut) return;
  overviewPoller.refresh();
  if (session.overview) viewPoller.refresh();
}

function handleNavigation() {
  const { path: requestedPath, query } = getRoute();
  const path = VIEWS.has(requestedPath) ? requestedPath : "";
  const view = VIEWS.get(path);
  const key = view.getItemName ? location.hash : path;
  const isSamePage = key === current.key;
  const wasVisited = history.state?.wasVisited;
  history.replaceState({ wasVisited: true }, "");
  scrollOffsets.set(current.url, scrollY);

  const result = { data: isSamePage ? current.result.data : undefined, isLoading: true };
  const isNextPage = query.cursor !== current.query?.cursor && query.cursor;
  const scrollOffset = wasVisited ? scrollOffsets.get(location.href) : isSamePage && !isNextPage ? undefined : 0;
  current = { path, view, query, key, result, scrollOffset, url: location.href };
  closeDialogs();
  renderPage(true);
  if (session.overview) viewPoller.refresh();
}

/** `isRequested` is whether the operator's own navigation causes this update. */
function renderPage(isRequested = false) {
  const { overview } = session;
  if (!overview) return;
  const { path, view, query, key, result } = current;
  session.isStale = overviewPoller.isStale;
  getElement("sign-in").hidden = true;
  getElement("view").hidden = false;
  getElement("sign-out").hidden = !getToken();
  getElement("role").hidden = canChange();
  updatePage(getElement("navigation"), renderNavigation(view.section ?? path, overview));
  updatePage(getElement("view"), [tags.div({ "data-key": key }, view.render(result, query))], isRequested);
  renderConnection();

  const problemCount = session.isStale ? "?" : countProblems(overview);
  const name = view.getItemName?.(query) ?? view.title;
  document.title = `${problemCount ? `(${problemCount}) ` : ""}${name ?? "Unknown"} · Springtide`;
}

function renderNavigation(currentPath, { cluster }) {
  const views = [...VIEWS].filter(([, view]) => view.title && (cluster || !view.needsCluster));
  return views.map(([path, { title }]) => tags.a({ href: formatUrl(path), "aria-current": path === currentPath && "page" }, title));
}

function renderConnection() {
  const poller = [overviewPoller, viewPoller].find(({ isStale }) => isStale);
  const staleText = poller?.updatedAt ? `No update since ${formatInstant(poller.updatedAt)}` : "No response";
  updatePage(getElement("connection"), [poller ? staleText : session.overview && "Live"]);
  document.body.classList.toggle("is-stale", Boolean(poller));
}

function checkStaleness() {
  if (session.overview && session.isStale !== overviewPoller.isStale) renderPage();
  else renderConnection();
}

function scheduleRender() {
  if (isRenderScheduled) return;
  isRenderScheduled = true;
  requestAnimationFrame(() => {
    isRenderScheduled = false;
    renderPage();
  });
}

function showSignIn(error) {
  const tokenError = getToken() ? "That is not the admin token." : "";
  getElement("sign-in-error").textContent = error.requiresToken ? tokenError : `${capitalize(error.message)}, then reload this page.`;
  removeToken();
  isSignedOut = true;
  session.overview = undefined;
  current.result = { isLoading: true };
  overviewPoller.stop();
  viewPoller.stop();
  closeDialogs();
  for (const id of ["view", "navigation"]) getElement(id).replaceChildren();
  for (const id of ["view", "sign-out", "role"]) getElement(id).hidden = true;
  getElement("sign-in").hidden = false;
  signInForm.hidden = !error.requiresToken;
  signInForm.elements.token.focus();
}

signInForm.addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(signInForm.elements.token.value.trim());
  signInForm.reset();
  isSignedOut = false;
  refreshData();
});

// A reload leaves none of the runtime's data on the page.
getElement("sign-out").addEventListener("click", () => {
  removeToken();
  location.reload();
});

addEventListener("hashchange", handleNavigation);
document.addEventListener("visibilitychange", refreshData);
document.addEventListener("refresh-requested", refreshData);
document.addEventListener("render-requested", scheduleRender);
setInterval(checkStaleness, STALENESS_CHECK_INTERVAL_MS);
handleNavigation();
refreshData();
