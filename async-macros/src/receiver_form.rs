//! The forms of `self` that the value passed to `.state(..)` can supply.

use syn::{Receiver, ReceiverKind, Type};

use crate::types::{contains_ident, format_type, get_type_argument, strip_groups};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReceiverForm {
    /// `&self`.
    Reference,
    /// `self: Arc<Self>`.
    Arc,
    /// `self: &Arc<Self>`.
    ArcReference,
}

impl ReceiverForm {
    /// Returns `None` for a receiver that needs exclusive access, or another kind of pointer.
    pub(crate) fn from_receiver(receiver: &Receiver) -> Option<Self> {
        let is_arc = |ty: &Type| get_type_argument("Arc", ty).is_some();
        // `Self`, or the type's own name.
        let is_self =
            |ty: &Type| format_type(ty) == "Self" || !contains_ident(ty, &|ident| ident == "Self");
        match &receiver.kind {
            ReceiverKind::Reference(_, _, None) => Some(Self::Reference),
            ReceiverKind::Typed(_, ty) => match strip_groups(ty) {
                Type::Reference(reference) if reference.mutability.is_some() => None,
                Type::Reference(reference) if is_arc(&reference.elem) => Some(Self::ArcReference),
                Type::Reference(reference) => is_self(&reference.elem).then_some(Self::Reference),
                other => is_arc(other).then_some(Self::Arc),
            },
            _ => None,
        }
    }
}
