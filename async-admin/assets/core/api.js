// Calls the admin API, wherever it is mounted.

const BASE_URL = new URL("../../api/", import.meta.url);
const TOKEN_KEY = `springtide-token ${BASE_URL.pathname}`;
const DEFAULT_TIMEOUT_MS = 10_000;

export class ApiError extends Error {
  /** `response` is undefined if none arrived. A `body` without `error` is a proxy's. */
  constructor(response, body = {}) {
    super(body.error ?? (response ? `the server responded with status ${response.status}` : "the server did not respond"));
    this.status = response?.status;
    this.field = body.field;
    this.requiresToken = response?.headers.get("WWW-Authenticate") === "Bearer";
    this.isUnauthenticated = this.status === 401 || this.requiresToken;
    this.isUnreachable = !body.error && !(this.status >= 400 && this.status < 500);
    this.mayHaveChanged = this.isUnreachable || body.may_have_changed === true;
  }
}

export const getToken = () => sessionStorage.getItem(TOKEN_KEY);
export const setToken = (token) => sessionStorage.setItem(TOKEN_KEY, token);
export const removeToken = () => sessionStorage.removeItem(TOKEN_KEY);

/** Omits the parameters that are undefined or empty. */
export const encodeQuery = (query = {}) =>
  new URLSearchParams(Object.entries(query).filter(([, value]) => (value ?? "") !== "")).toString();

export const getJson = (path, query, options) => sendRequest("GET", path, query, options);
export const postJson = (path, query, options) => sendRequest("POST", path, query, options);

async function sendRequest(method, path, query, { body, signal, timeoutMs = DEFAULT_TIMEOUT_MS } = {}) {
  const url = new URL(`${path}?${encodeQuery(query)}`, BASE_URL);
  // A header takes bytes, one per character.
  const token = String.fromCharCode(...new TextEncoder().encode(getToken() ?? ""));
  const options = {
    method,
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    body: JSON.stringify(body),
    signal: AbortSignal.any([AbortSignal.timeout(timeoutMs), signal ?? []].flat()),
  };
  const response = await fetch(url, options).catch(() => undefined);
  const json = await response?.json().catch(() => undefined);
  if (response?.ok && json !== undefined) return json;
  throw new ApiError(response?.ok ? undefined : response, json ?? {});
}
