//! How a method's `self` reaches its task.

use syn::{Receiver, ReceiverKind};

use super::borrows;
use crate::errors::Errors;
use crate::function::Function;
use crate::options::Options;
use crate::owner::Owner;
use crate::receiver_form::ReceiverForm;
use crate::types;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ReceiverMode {
    /// It is owned or `'static`, or there is none.
    Moved,
    /// `self: &Arc<Self>`, of which the task has a clone.
    Cloned,
    /// The task runs on the runtime's state of this type.
    State(ReceiverForm),
}

impl ReceiverMode {
    /// Reports a receiver that the task cannot have.
    pub(super) fn select(
        function: &Function,
        owner: Option<&Owner>,
        options: &Options,
        errors: &mut Errors,
    ) -> Self {
        let Some(receiver) = function.sig.receiver() else { return Self::Moved };
        let (is_borrowed, is_mutable) = inspect_borrow(receiver);
        let (form, is_durable) =
            (ReceiverForm::from_receiver(receiver), options.is_enabled("durable"));
        let message = match form {
            _ if is_borrowed && is_mutable => {
                "a task outlives its caller's stack frame, so it cannot take `&mut self`; take `self: &Arc<Self>` and keep mutable state in a `Mutex`, or take `self` and return it"
            }
            Some(form) if is_durable && owner.is_some() => return Self::State(form),
            _ if is_durable => {
                "a durable call may run in another process, so it cannot take `self` from its caller; take `&self`, add `#[springtide::jobs]` to the `impl` block, and register the value with `.state(..)`"
            }
            _ if !is_borrowed || function.body.is_none() => return Self::Moved,
            Some(ReceiverForm::ArcReference) => return Self::Cloned,
            Some(form) if owner.is_some() => return Self::State(form),
            _ => {
                "a task outlives its caller's stack frame, so it cannot borrow `self`; take `self: &Arc<Self>`, or add `#[springtide::jobs]` to the `impl` block and register the value with `.state(..)`"
            }
        };
        errors.add_at_tokens(receiver, message);
        Self::Moved
    }
}

/// Returns whether it borrows for less than `'static`, and whether it has a `mut`.
fn inspect_borrow(receiver: &Receiver) -> (bool, bool) {
    match &receiver.kind {
        ReceiverKind::Reference(_, lifetime, mutable) => {
            (!borrows::is_static(lifetime.as_ref()), mutable.is_some())
        }
        ReceiverKind::Typed(_, ty) => {
            let is_mutable = types::contains_ident(ty, &|ident| ident == "mut");
            (borrows::find_first_borrow(ty).is_some(), is_mutable)
        }
        _ => (false, false),
    }
}
