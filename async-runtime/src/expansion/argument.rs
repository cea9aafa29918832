//! Checks and conversions for the arguments of a task or a job.
//!
//! The call would reject the same arguments, but only as captures of a generated closure. These
//! functions make the compiler report the error at the argument, with its fix.

use crate::context::{JobParam, ParameterBinder};
use crate::scheduler::Run;

/// A value that can move to another thread.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an argument of a task, because it is not `Send`",
    label = "this must move to another thread",
    note = "use `Arc` for `Rc`, `Mutex` for a shared `RefCell`, and `dyn Trait + Send` for `dyn Trait`, or create the value inside the task"
)]
pub trait Sendable {}

#[diagnostic::do_not_recommend]
impl<T: Send> Sendable for T {}

/// A value that can be cloned for each attempt.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an argument of a task with `retry`, because it is not `Clone`",
    label = "each attempt receives a clone of this",
    note = "derive `Clone`, or take `Arc<{Self}>`"
)]
pub trait Retryable {}

#[diagnostic::do_not_recommend]
impl<T: Clone> Retryable for T {}

/// An item of a slice that can be copied into a task.
#[diagnostic::on_unimplemented(
    message = "this slice cannot be copied into the task, because `{Self}` is not `Clone`",
    label = "a task outlives its caller's stack frame, so it needs a copy",
    note = "derive `Clone`, or take `Vec<{Self}>` or `Arc<[{Self}]>`"
)]
pub trait Copyable: Sized {
    /// Clones each item.
    fn copy_all(items: &[Self]) -> Vec<Self>;
}

#[diagnostic::do_not_recommend]
impl<T: Clone> Copyable for T {
    fn copy_all(items: &[Self]) -> Vec<Self> {
        items.to_vec()
    }
}

/// Returns `argument`, and fails to compile unless it is `Send`.
#[inline]
pub fn require_send<T: Sendable>(argument: T) -> T {
    argument
}

/// Returns `argument`, and fails to compile unless it is `Clone`.
#[inline]
pub fn require_clone<T: Retryable>(argument: T) -> T {
    argument
}

/// Copies a borrowed argument, which the task would outlive.
#[inline]
pub fn copy_borrowed<T: ToOwned + ?Sized>(argument: &T) -> T::Owned {
    argument.to_owned()
}

/// Copies a borrowed slice. With [`copy_borrowed`], a missing `Clone` would cause five errors.
#[inline]
pub fn copy_slice<T: Copyable>(argument: &[T]) -> Vec<T> {
    T::copy_all(argument)
}

/// Creates a job's argument for each run. The type has no bounds, so an invalid `P` is one error.
pub type Supplier<P> = Box<dyn Fn(&Run) -> P + Send + Sync>;

/// Resolves a job's parameter. If its state is missing, `binder` records the error.
pub fn create_supplier<P: JobParam + 'static>(
    binder: &mut ParameterBinder<'_>,
) -> Option<Supplier<P>> {
    let source = P::bind(binder)?;
    Some(Box::new(move |run| P::get(&source, run)))
}
