//! Inserts a batch, or further members of one.

use std::sync::Arc;

use springtide::cluster::backend::{BatchTarget, InsertResult, NewBatch};
use springtide::cluster::{Batch, ClusterError, ClusterErrorKind};

use super::call_id;
use super::insert::{CallRow, insert_calls, list_stored_ids};
use crate::database::{Dialect, Query, Session};

const MAX_MEMBER_COUNT: usize = 10 * Batch::MAX_SIZE;
/// The limits of one statement.
const MAX_CHUNK_SIZE: usize = 10_000;
const MAX_CHUNK_BYTES: usize = 4 << 20;

/// A batch in the form in which it is inserted.
pub(crate) struct BatchRows {
    target: Target,
    members: Vec<CallRow>,
    /// A commit that included the rows was sent, and its response was lost.
    pub(crate) may_be_stored: bool,
}

enum Target {
    New { id: Arc<str>, continuation: Option<Box<CallRow>> },
    Existing { member_id: String },
}

/// The transaction must be rolled back unless this is a result that `is_new`.
pub(crate) type BatchResult = Result<InsertResult, ClusterError>;

impl BatchRows {
    pub(crate) fn new(batch: NewBatch) -> Self {
        let members = batch.members.into_iter().map(CallRow::new).collect();
        let target = match batch.target {
            BatchTarget::New { continuation: None } => {
                Target::New { id: call_id::generate().into(), continuation: None }
            }
            BatchTarget::New { continuation: Some(call) } => {
                let mut row = CallRow::new(*call);
                let id = Arc::clone(row.batch_id.insert(row.id.as_str().into()));
                Target::New { id, continuation: Some(Box::new(row)) }
            }
            BatchTarget::Existing { member_id } => Target::Existing { member_id },
        };
        Self { target, members, may_be_stored: false }
    }

    /// `session` is in a transaction.
    pub(crate) async fn insert(&mut self, session: &mut Session<'_>) -> sqlx::Result<BatchResult> {
        let batch_id = match &self.target {
            Target::New { id, continuation } => {
                if !insert_batch_row(session, id, continuation.as_deref()).await? {
                    return self.read_earlier_result(session, id).await;
                }
                if let Some(row) = continuation
                    && let Some(owner) = insert_calls(session, "", &[row]).await?.pop()
                    && !owner.is_new
                {
                    return Ok(Ok(owner));
                }
                Arc::clone(id)
            }
            Target::Existing { member_id } => {
                if let Some(id) = self.find_earlier_commit(session).await? {
                    return self.read_earlier_result(session, &id).await;
                }
                let Some(id) = lock_member(session, member_id).await? else {
                    let reason = format!("call {member_id} is not an unfinished member of one");
                    return Ok(Err(create_extension_error(ClusterErrorKind::NotFound, &reason)));
                };
                id.into()
            }
        };
        let added_count = self.insert_members(session, &batch_id).await?;
        let result = self.update_member_count(session, &batch_id, added_count).await?;
        Ok(result.map(|()| self.create_result(&batch_id, added_count)))
    }

    fn create_result(&self, batch_id: &str, added_count: usize) -> InsertResult {
        let skipped_count = self.members.len() - added_count;
        InsertResult { id: batch_id.to_owned(), is_new: true, skipped_count }
    }

    /// The result of a commit whose response was lost.
    async fn read_earlier_result(
        &self,
        session: &mut Session<'_>,
        batch_id: &str,
    ) -> sqlx::Result<BatchResult> {
        let ids: Vec<_> = self.members.iter().map(|row| &*row.id).collect();
        let added_count = list_stored_ids(session, &ids).await?.len();
        Ok(Ok(self.create_result(batch_id, added_count)))
    }

    /// Returns the number of inserted members. One whose key is taken is left out.
    async fn insert_members(
        &mut self,
        session: &mut Session<'_>,
        batch_id: &Arc<str>,
    ) -> sqlx::Result<usize> {
        self.members.iter_mut().for_each(|row| row.batch_id = Some(Arc::clone(batch_id)));
        let (mut added_count, mut chunk, mut chunk_bytes) = (0, Vec::new(), 0);
        for (row, number) in self.members.iter().zip(1..) {
            chunk.push(row);
            chunk_bytes += row.arguments.len() + row.context.as_ref().map_or(0, String::len);
            if chunk.len() == MAX_CHUNK_SIZE
                || chunk_bytes >= MAX_CHUNK_BYTES
                || number == self.members.len()
            {
                let results = insert_calls(session, "", &chunk).await?;
                added_count += results.iter().filter(|result| result.is_new).count();
                chunk.clear();
                chunk_bytes = 0;
            }
        }
        Ok(added_count)
    }

    /// Runs last, so that the batch's row, which every outcome updates, is locked only briefly.
    async fn update_member_count(
        &self,
        session: &mut Session<'_>,
        batch_id: &str,
        added_count: usize,
    ) -> sqlx::Result<Result<(), ClusterError>> {
        const ADD: &str = "UPDATE {batches} SET member_count = member_count + $2,
                 skipped_count = skipped_count + $3,
                 finished_at = CASE member_count + $2 WHEN 0 THEN {now} ELSE finished_at END
             WHERE id = $1 RETURNING member_count, is_cancelled";
        const SUSPEND: &str = "UPDATE {calls} SET state = 'pending' WHERE id = $1";

        let skipped_count = self.members.len() - added_count;
        let add = Query::new(ADD).bind(batch_id).bind(added_count).bind(skipped_count);
        let (member_count, is_cancelled): (i64, bool) = session.fetch_one(add).await?;
        if is_cancelled {
            let reason = format!("batch {batch_id} was cancelled");
            return Ok(Err(create_extension_error(ClusterErrorKind::Cancelled, &reason)));
        }
        if usize::try_from(member_count).is_ok_and(|count| count > MAX_MEMBER_COUNT) {
            let reason = format!(
                "it would have {member_count} members, and the limit is {MAX_MEMBER_COUNT}"
            );
            return Ok(Err(create_extension_error(ClusterErrorKind::Unstorable, &reason)));
        }
        if added_count > 0 && matches!(self.target, Target::New { continuation: Some(_), .. }) {
            session.execute(Query::new(SUSPEND).bind(batch_id)).await?;
        }
        Ok(Ok(()))
    }

    /// The batch to which a commit whose response was lost has added the members.
    async fn find_earlier_commit(&self, session: &mut Session<'_>) -> sqlx::Result<Option<String>> {
        const FIND: &str = "SELECT batch_id FROM {calls} WHERE id {in_input}
             UNION ALL SELECT batch_id FROM {finished_calls} WHERE id {in_input} LIMIT 1";
        if !self.may_be_stored {
            return Ok(None);
        }
        let find = Query::new(FIND).add_text_column("id", self.members.iter().map(|row| &*row.id));
        Ok(session.fetch_all::<(String,)>(find).await?.pop().map(|(id,)| id))
    }
}

/// False if a commit whose response was lost has stored the batch.
async fn insert_batch_row(
    session: &mut Session<'_>,
    id: &str,
    continuation: Option<&CallRow>,
) -> sqlx::Result<bool> {
    const INSERT: &str = "INSERT INTO {batches} (id, continuation_function, created_at)
         VALUES ($1, $2, {now}) ON CONFLICT DO NOTHING";
    let insert = Query::new(INSERT).bind(id).bind(continuation.map(|row| row.function_name));
    Ok(session.execute(insert).await? == 1)
}

/// Keeps the member from finishing until the transaction ends, and returns its batch.
async fn lock_member(session: &mut Session<'_>, member_id: &str) -> sqlx::Result<Option<String>> {
    let sql = match session.get_dialect() {
        Dialect::Sqlite => {
            "UPDATE {calls} SET error = error WHERE id = $1 AND batch_id <> id RETURNING batch_id"
        }
        Dialect::Postgres => {
            "SELECT batch_id FROM {calls} WHERE id = $1 AND batch_id || '' <> id FOR KEY SHARE"
        }
    };
    let mut rows: Vec<(String,)> = session.fetch_all(Query::new(sql).bind(member_id)).await?;
    Ok(rows.pop().map(|(id,)| id))
}

fn create_extension_error(kind: ClusterErrorKind, reason: &str) -> ClusterError {
    ClusterError::new(kind, format!("could not add members to a batch: {reason}"))
}
