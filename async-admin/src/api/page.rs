//! Pagination.

use serde::Serialize;

use crate::error::ApiError;

const DEFAULT_LIMIT: usize = 25;
const MAX_LIMIT: usize = 200;

pub(super) fn check_limit(limit: Option<usize>) -> Result<usize, ApiError> {
    match limit.unwrap_or(DEFAULT_LIMIT) {
        limit @ ..=MAX_LIMIT => Ok(limit),
        _ => Err(ApiError::invalid(format!("`limit` is at most {MAX_LIMIT}; request more pages"))),
    }
}

#[derive(Serialize)]
pub(crate) struct Page<T> {
    items: Vec<T>,
    /// The `cursor` of the next page, or `None` on the last page.
    next_cursor: Option<String>,
}

impl<T> Page<T> {
    /// `items` is the result of a query for `limit + 1`, so that the last page can be recognised.
    pub(super) fn new(mut items: Vec<T>, limit: usize, get_id: impl Fn(&T) -> &str) -> Self {
        let has_more = items.len() > limit;
        items.truncate(limit);
        let next_cursor = items.last().filter(|_| has_more).map(|last| get_id(last).to_owned());
        Self { items, next_cursor }
    }
}
