//! Finds the calls that a filter matches, the newest first.
//!
//! Each table has an index on `(selector, state, id)` for each of four selectors: the function, the
//! two keys and the batch. A page merges one range of such an index for each state, so it reads a
//! bounded number of rows. Those indexes are on the expressions `state || ''` and `id || ''`, so
//! that no estimate makes PostgreSQL use them for a claim, or use another index here.

use springtide::cluster::{CallFilter, CallState, ClusterError, ClusterErrorKind};

use super::call_id;
use super::insert::escape_limit_key;
use super::text::replace_nul;
use crate::database::{Database, Dialect, Parameter, Query, Row};
use crate::time::timestamp_to_millis;

const MAX_PAGE_SIZE: usize = 1000;
/// Sorts after every id.
const MAX_ID: &str = "~";
/// The condition of the indexes on `{calls}`, which spares a claim from updating them.
const IS_WAITING: &str = "state || '' <> 'running'";

/// A checked [`CallFilter`].
#[derive(Clone)]
pub(crate) struct Search {
    pub(crate) states: Vec<CallState>,
    function_name: Option<String>,
    /// As a unique key, and as a limit key.
    key: Option<(String, String)>,
    batch_id: Option<String>,
    finished_from: Option<i64>,
    finished_before: Option<i64>,
    min_id: String,
    /// Exclusive.
    max_id: String,
}

/// What to read of each call of a page, in `{calls}` and in `{finished_calls}`.
pub(super) type Columns = [&'static str; 2];

fn parse_id(parameter: &str, text: &str) -> Result<String, ClusterError> {
    call_id::parse(text).ok_or_else(|| {
        let message = format!("`{parameter}` is {text:?}; expected an id of 26 letters and digits");
        ClusterError::new(ClusterErrorKind::InvalidInput, message)
    })
}

pub(crate) fn check_page_size(limit: usize) -> Result<(), ClusterError> {
    if limit > MAX_PAGE_SIZE {
        let message = format!(
            "`limit` is {limit}, and a page has at most {MAX_PAGE_SIZE} items; read the rest with a cursor"
        );
        return Err(ClusterError::new(ClusterErrorKind::InvalidInput, message));
    }
    Ok(())
}

/// Returns the exclusive upper bound of the page's ids.
pub(crate) fn check_page(cursor: Option<&str>, limit: usize) -> Result<String, ClusterError> {
    check_page_size(limit)?;
    cursor.map_or_else(|| Ok(MAX_ID.to_owned()), |cursor| parse_id("cursor", cursor))
}

impl Search {
    /// Ignores the filter's cursor and limit.
    pub(crate) fn new(filter: &CallFilter) -> Result<Self, ClusterError> {
        let is_finished_only = filter.finished_from.or(filter.finished_before).is_some();
        let matches = |state: &CallState| {
            (filter.states.is_empty() || filter.states.contains(state))
                && (state.is_finished() || !is_finished_only)
        };
        Ok(Self {
            states: CallState::ALL.iter().copied().filter(matches).collect(),
            function_name: filter.function.as_deref().map(replace_nul),
            key: filter.key.as_ref().map(|key| (key.clone(), escape_limit_key(key))),
            batch_id: filter.batch_id.as_deref().map(|id| parse_id("batch_id", id)).transpose()?,
            finished_from: filter.finished_from.map(timestamp_to_millis),
            finished_before: filter.finished_before.map(timestamp_to_millis),
            min_id: filter.created_from.map(call_id::get_lower_bound).unwrap_or_default(),
            max_id: (filter.created_before)
                .map_or_else(|| MAX_ID.to_owned(), call_id::get_lower_bound),
        })
    }

    /// Leaves only the calls whose ids sort before `id`.
    pub(crate) fn continue_after(&mut self, id: &str) {
        if id < &*self.max_id {
            id.clone_into(&mut self.max_id);
        }
    }

    /// The ids of one page, each with the size of the call's arguments.
    pub(crate) async fn list_ids(
        &self,
        database: &Database,
        limit: usize,
    ) -> sqlx::Result<Vec<(String, i64)>> {
        const COLUMNS: &str = "id, CAST(octet_length(arguments) AS bigint)";
        self.read_page(database, [COLUMNS; 2], limit).await
    }

    pub(crate) async fn count_matches(&self, database: &Database) -> sqlx::Result<u64> {
        if self.states.is_empty() {
            return Ok(0);
        }
        let format_count = |&state: &CallState| {
            let conditions = if self.has_selector() {
                self.list_ranges(state)
            } else {
                vec![format!("state = '{state}'{}", self.format_other_conditions(state))]
            };
            let counts = conditions.iter().map(|condition| {
                format!("(SELECT count(*) FROM {} WHERE {condition})", get_table(state))
            });
            counts.collect::<Vec<_>>()
        };
        let counts: Vec<_> = self.states.iter().flat_map(format_count).collect();
        let sql = format!("SELECT {}", counts.join(" + "));
        let (count,): (i64,) = database.fetch_one(self.create_query(&sql, 0)).await?;
        Ok(count.unsigned_abs())
    }

    /// One statement, so that a call that changes its state meanwhile is listed once.
    pub(super) async fn read_page<T: Row>(
        &self,
        database: &Database,
        [unfinished_columns, finished_columns]: Columns,
        limit: usize,
    ) -> sqlx::Result<Vec<T>> {
        if self.states.is_empty() {
            return Ok(Vec::new());
        }
        let dialect = database.get_dialect();
        let in_page = match dialect {
            Dialect::Sqlite => "IN (SELECT id FROM page)",
            Dialect::Postgres => "= ANY(ARRAY(SELECT id FROM page))",
        };
        let sql = format!(
            "WITH RECURSIVE {}, {},
             page AS (SELECT id FROM ({}) AS matches ORDER BY id DESC LIMIT $9)
             SELECT {unfinished_columns} FROM {{calls}} WHERE id {in_page}
             UNION ALL SELECT {finished_columns} FROM {{finished_calls}} WHERE id {in_page}
             ORDER BY id DESC",
            format_function_list("waiting_functions", "{calls}", IS_WAITING),
            format_function_list("finished_functions", "{finished_calls}", "true"),
            self.list_page_branches(dialect).join(" UNION ALL "),
        );
        database.fetch_all(self.create_query(&sql, limit)).await
    }

    /// Queries for ids, whose union contains the page.
    fn list_page_branches(&self, dialect: Dialect) -> Vec<String> {
        let format_branch = |table: &str, condition: &str, order: &str| {
            format!("SELECT id FROM {table} WHERE {condition} ORDER BY {order} DESC LIMIT $9")
        };
        let wrap = |branch: String| format!("SELECT id FROM ({branch}) AS branch");
        if !self.has_selector() && self.states == CallState::ALL {
            let read_by_id = |table| wrap(format_branch(table, "id >= $1 AND id < $2", "id"));
            return ["{calls}", "{finished_calls}"].map(read_by_id).into();
        }
        let mut branches = Vec::new();
        for &state in &self.states {
            let (table, is_finished) = (get_table(state), state.is_finished());
            let functions = if is_finished { "finished_functions" } else { "waiting_functions" };
            for range in self.list_ranges(state) {
                let branch = format_branch(table, &range, "id || ''");
                branches.push(match dialect {
                    _ if self.has_selector() || state == CallState::Running => wrap(branch),
                    Dialect::Sqlite => format!(
                        "SELECT call.id FROM {functions} CROSS JOIN {table} AS call ON call.id IN ({branch})"
                    ),
                    Dialect::Postgres => format!("SELECT id FROM {functions}, LATERAL ({branch}) AS branch"),
                });
            }
        }
        branches
    }

    fn has_selector(&self) -> bool {
        self.function_name.is_some() || self.key.is_some() || self.batch_id.is_some()
    }

    /// Disjoint conditions for the matches in `state`, each of which is one range of an index.
    /// Without a selector, the range is that of the function `name` of an outer query.
    fn list_ranges(&self, state: CallState) -> Vec<String> {
        let others = self.format_other_conditions(state);
        // The replicas' capacity bounds the number of running calls.
        let selectors: &[&str] = if state == CallState::Running {
            return vec![format!("state = 'running'{others}")];
        } else if self.key.is_some() {
            &[
                "unique_key = $4",
                "limit_key = $5 AND limit_key <> '' AND coalesce(unique_key, '') <> $4",
            ]
        } else if self.batch_id.is_some() {
            &["batch_id = $6"]
        } else if self.function_name.is_some() {
            &["function_name = $3"]
        } else {
            &["function_name = name"]
        };
        let format_range =
            |selector| format!("{selector} AND state || '' = '{state}' AND {IS_WAITING}{others}");
        selectors.iter().map(format_range).collect()
    }

    /// Every condition but the state's, in a form that selects no index.
    fn format_other_conditions(&self, state: CallState) -> String {
        // Without it, a count reads only an index.
        let has_id_range = !self.min_id.is_empty() || self.max_id != MAX_ID;
        let conditions = [
            (has_id_range, " AND id || '' >= $1 AND id || '' < $2"),
            (self.function_name.is_some(), " AND function_name || '' = $3"),
            (
                self.key.is_some() && state == CallState::Running,
                " AND (unique_key = $4 OR nullif(limit_key, '') = $5)",
            ),
            (self.batch_id.is_some(), " AND batch_id || '' = $6 AND id <> $6"),
            (self.finished_from.is_some(), " AND finished_at >= $7"),
            (self.finished_before.is_some(), " AND finished_at < $8"),
        ];
        conditions.into_iter().filter_map(|(applies, sql)| applies.then_some(sql)).collect()
    }

    fn create_query<'a>(&'a self, sql: &'a str, limit: usize) -> Query<'a> {
        let (unique_key, limit_key) = self.key.as_ref().map(|it| (&*it.0, &*it.1)).unzip();
        (Query::new(sql).bind(&*self.min_id).bind(&*self.max_id))
            .bind(self.function_name.as_deref())
            .bind(Parameter::Utf8(unique_key))
            .bind(Parameter::Utf8(limit_key))
            .bind(self.batch_id.as_deref())
            .bind(self.finished_from)
            .bind(self.finished_before)
            .bind(limit)
    }
}

/// The functions that have calls in any waiting state.
pub(crate) async fn list_waiting_functions(database: &Database) -> sqlx::Result<Vec<String>> {
    let sql = format!(
        "WITH RECURSIVE {} SELECT name FROM waiting_functions WHERE name IS NOT NULL",
        format_function_list("waiting_functions", "{calls}", IS_WAITING)
    );
    database.fetch_column(Query::new(&sql)).await
}

fn get_table(state: CallState) -> &'static str {
    if state.is_finished() { "{finished_calls}" } else { "{calls}" }
}

/// Defines `relation` as the functions that `table` has, at one index lookup for each.
fn format_function_list(relation: &str, table: &str, condition: &str) -> String {
    let first = format!("SELECT min(function_name) FROM {table} WHERE {condition}");
    format!(
        "{relation} (name) AS ({first} UNION ALL
             SELECT ({first} AND function_name > name) FROM {relation} WHERE name IS NOT NULL)"
    )
}
