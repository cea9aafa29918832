// The state that all views share.

export const session = {
  /** The latest response of `api/overview`. */
  overview: undefined,
  /** Whether `overview` is too old to show as current. */
  isStale: false,
};

export const canChange = () => session.overview?.operator.role === "read_write";

/** Renders the page again from the data that it has. */
export const requestRender = () => document.dispatchEvent(new Event("render-requested"));

/** Fetches the page's data now. */
export const requestRefresh = () => document.dispatchEvent(new Event("refresh-requested"));
