//! Lets a producer wait for room instead of being rejected.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;

use tokio::sync::oneshot::{self, error::TryRecvError};

use crate::report::Reason;
use crate::task::{Call, block_on};

thread_local! {
    /// Present while the closure of a [`wait_for_room`] runs.
    static SUBMITTED: RefCell<Option<Submitted>> = const { RefCell::new(None) };
}

/// Calls that may be beyond their executors' capacity, each with a channel that closes once it is
/// not. Dropping this cancels the others.
#[derive(Default)]
struct Submitted(VecDeque<(Arc<Call>, oneshot::Receiver<()>)>);

/// Makes the calls in `call`, and waits until their executors have room for them.
///
/// No call in it is rejected for a full queue, whatever the [`OnFull`](crate::OnFull) policy.
/// Producers get room in the order in which they arrived. Dropping the future cancels the calls that
/// have not found room.
///
/// ```standalone_crate
/// #[springtide::executor("mail")]
/// fn mail() -> springtide::Pool {
///     springtide::Pool::new().max_size(2).queue_capacity(4)
/// }
///
/// #[springtide::async_task("mail")]
/// async fn send(id: u32) {}
///
/// #[springtide::main]
/// async fn main() {
///     for id in 0..1000 {
///         // Returns the call's handle, with the call queued or running.
///         springtide::wait_for_room(|| send(id)).await;
///     }
/// }
/// ```
pub async fn wait_for_room<R>(call: impl FnOnce() -> R) -> R {
    struct Restore(Option<Submitted>);
    impl Drop for Restore {
        fn drop(&mut self) {
            drop(SUBMITTED.replace(self.0.take()));
        }
    }

    let restore = Restore(SUBMITTED.replace(Some(Submitted::default())));
    let result = call();
    let mut submitted = SUBMITTED.take().unwrap_or_default();
    drop(restore);
    while let Some((call, has_room)) = submitted.0.front_mut() {
        if has_room.try_recv() == Err(TryRecvError::Empty) {
            // A producer on the same executor holds one of the permits that it is waiting for.
            Call::current().inspect(|producer| producer.wait_for(call));
            let _ = has_room.await;
        }
        submitted.0.pop_front();
    }
    result
}

/// [`wait_for_room`] for blocking code.
///
/// ```
/// # let runtime = springtide::Runtime::builder().start()?;
/// # let executor = runtime.executor("default").unwrap();
/// let call = springtide::wait_for_room_blocking(|| executor.spawn_blocking(|| 1));
/// assert_eq!(call.join()?, 1);
/// # Ok::<(), anyhow::Error>(())
/// ```
pub fn wait_for_room_blocking<R>(call: impl FnOnce() -> R) -> R {
    block_on(None, wait_for_room(call))
}

/// Inside [`wait_for_room`], returns the sender to drop once `call` is within the capacity.
pub(super) fn register_call(call: &Arc<Call>) -> Option<oneshot::Sender<()>> {
    let register = |submitted: &RefCell<Option<Submitted>>| {
        let mut submitted = submitted.borrow_mut();
        let (Submitted(calls), (sender, receiver)) = (submitted.as_mut()?, oneshot::channel());
        calls.push_back((Arc::clone(call), receiver));
        Some(sender)
    };
    SUBMITTED.try_with(register).ok().flatten()
}

impl Drop for Submitted {
    fn drop(&mut self) {
        for (call, has_room) in &mut self.0 {
            if has_room.try_recv() == Err(TryRecvError::Empty) {
                call.stop(Reason::Cancelled);
            }
        }
    }
}
