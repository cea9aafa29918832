//! Finds jobs, a page at a time.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use springtide::Job;

use super::job_view::{ErrorLengths, JobView};
use super::named::Named;
use super::page::check_limit;
use crate::context::Context;
use crate::error::ApiResult;
use crate::extract::Params;
use crate::job_index::{JobEntry, JobIndex};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct JobQuery {
    /// A part of the name, in any letter case.
    search: String,
    show: StatusFilter,
    offset: usize,
    limit: Option<usize>,
    timeline: bool,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StatusFilter {
    #[default]
    All,
    Problems,
    Running,
    Paused,
}

#[derive(Serialize)]
pub(crate) struct JobPage {
    /// How many jobs match, on all pages.
    total: usize,
    jobs: Vec<JobView>,
}

pub(crate) async fn list_jobs(
    State(context): State<Arc<Context>>,
    Params(query): Params<JobQuery>,
) -> ApiResult<JobPage> {
    let (limit, index) = (check_limit(query.limit)?, context.get_job_index().await);
    Ok(Json(context.run_blocking(move |context| query.read_page(&index, limit, context)).await))
}

pub(crate) async fn get_job(
    State(context): State<Arc<Context>>,
    Named(job): Named<Job>,
) -> Json<JobView> {
    Json(JobView::new(&job, &context, ErrorLengths::FULL))
}

impl JobQuery {
    /// The index selects the jobs, and their views are current.
    fn read_page(&self, index: &JobIndex, limit: usize, context: &Context) -> JobPage {
        let search = self.search.trim().to_lowercase();
        let has_matching_name =
            |job: &&Job| search.is_empty() || job.name().to_lowercase().contains(&search);
        let entries = index.entries.iter().filter(|entry| self.show.matches(entry));
        let matches: Vec<_> = entries.map(|entry| &entry.job).filter(has_matching_name).collect();

        let now = context.runtime.now();
        let page = matches.iter().skip(self.offset).take(limit);
        let jobs = page.map(|job| {
            let view = JobView::new(job, context, ErrorLengths::ROW);
            if self.timeline { view.with_timeline(job, now) } else { view }
        });
        JobPage { total: matches.len(), jobs: jobs.collect() }
    }
}

impl StatusFilter {
    fn matches(self, job: &JobEntry) -> bool {
        match self {
            Self::All => true,
            Self::Problems => job.has_problem,
            Self::Running => job.is_running,
            Self::Paused => job.is_paused,
        }
    }
}
