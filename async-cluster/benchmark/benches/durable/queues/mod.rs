//! The queues under comparison, behind one interface.

mod apalis;
mod awa;
mod graphile;
mod springtide;

use anyhow::Result;

pub(crate) use self::apalis::Apalis;
pub(crate) use self::awa::Awa;
pub(crate) use self::graphile::Graphile;
pub(crate) use self::springtide::{
    FUNCTIONS, Springtide, add_limited_calls, add_other_calls, add_schedules, create_builder,
    double, get_table_prefix,
};
use crate::database::TestDatabase;
use crate::probe::Payload;

const CONCURRENCY: usize = 48;

pub(crate) trait Queue: Sized + Send + Sync + 'static {
    const IS_PEER: bool = true;

    /// Creates the tables. Nothing is consumed yet.
    async fn open(database: &TestDatabase) -> Result<Self>;
    async fn start_consumer(&mut self) -> Result<()>;
    async fn enqueue_all(&self, payloads: Vec<Payload>) -> Result<()>;
    /// One atomic insert.
    async fn enqueue_batch(&self, payloads: Vec<Payload>) -> Result<()> {
        self.enqueue_all(payloads).await
    }
    /// For a queue that records batches.
    async fn check_members(_: &TestDatabase, _member_count: u64) -> Result<()> {
        Ok(())
    }
    fn enqueue(&self, payload: Payload) -> impl Future<Output = Result<()>> + Send;
    /// Also inserts a row into `orders`.
    fn enqueue_in_transaction(&self, payload: Payload) -> impl Future<Output = Result<()>> + Send;
    /// Has a row while an outcome is unrecorded. `None` ends the timing with the last handler.
    fn get_unacknowledged_query(database: &TestDatabase) -> Option<String>;
    /// For a queue that keeps results.
    async fn check_results(_: &TestDatabase, _call_count: u64) -> Result<()> {
        Ok(())
    }
    async fn close(self) -> Result<()>;
}
