//! Waits for a stored result, and tells the back end which durable call depends on it.

use std::future::pending;
use std::iter;
use std::sync::Arc;

use super::backend::Backend;
use super::error::ClusterError;
use super::suspension::WAITER_CHECK_INTERVAL;
use crate::context::select_first;
use crate::task::{Call, CallContext};

/// The value of the call `id` as JSON. A wait that ends within [`WAITER_CHECK_INTERVAL`] is not
/// checked for a deadlock, and so costs no write.
pub(super) async fn wait_for_result(
    backend: &dyn Backend,
    id: &str,
) -> Result<String, ClusterError> {
    let result = backend.wait_for_result(id);
    let Some(call) = Call::current() else { return result.await };
    select_first(result, async {
        let mut waiter_id: Option<String> = None;
        loop {
            let deadlock = async {
                let Some(waiter_id) = &waiter_id else { return pending().await };
                Err(backend.wait_for_deadlock(waiter_id, id).await)
            };
            let change = async { Ok(wait_for_other_waiter(&call, waiter_id.as_deref()).await) };
            match select_first(deadlock, change).await {
                Ok(current_id) => waiter_id = current_id,
                Err(error) => return Err(error),
            }
        }
    })
    .await
}

/// Returns the id of the durable call that is `call` or waits for it, once that is not `last_id`.
async fn wait_for_other_waiter(call: &Arc<Call>, last_id: Option<&str>) -> Option<String> {
    loop {
        call.services().timer.sleep(WAITER_CHECK_INTERVAL).await;
        let waiter_id = iter::once(Arc::clone(call))
            .chain(call.iterate_waiters().map(|(waiter, _)| waiter))
            .find(|call| call.route.is_durable && call.route.function_index.is_some())
            .map(|call| CallContext::new(&call).call_id);
        if waiter_id.as_deref() != last_id {
            return waiter_id;
        }
    }
}
