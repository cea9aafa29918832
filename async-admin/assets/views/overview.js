// The first page: health, executors, jobs and the cluster.

import { session } from "../core/session.js";
import { renderCluster } from "./cluster.js";
import { renderExecutors } from "./executors.js";
import { renderHealth } from "./health.js";
import { fetchJobs, renderJobs } from "./jobs.js";

export const overviewView = {
  title: "Overview",
  fetchData: fetchJobs,
  render(result) {
    const { overview } = session;
    return [renderHealth(overview), renderExecutors(overview), renderJobs(result, overview.jobs), overview.cluster && renderCluster(overview.cluster)];
  },
};
