//! The parameters that the scheduler injects into a job.

use proc_macro2::{Span, TokenStream};
use syn::spanned::Spanned;
use syn::{FnArg, Type};

use crate::errors::Errors;
use crate::function::{Function, collect_cfg_attributes, is_inject_attribute};
use crate::owner::Owner;
use crate::receiver_form::ReceiverForm;
use crate::types;

pub(super) struct Parameter {
    pub(super) cfg: TokenStream,
    pub(super) span: Span,
    /// `None` for `State<T>` or `Run`; the compiler checks which.
    pub(super) receiver_form: Option<ReceiverForm>,
    /// The type of a value, or the type of `Self`.
    pub(super) ty: Type,
}

/// Returns the parameters of `function`, and reports any that a job cannot have.
pub(super) fn parse_parameters(
    function: &Function,
    owner: Option<&Owner>,
    errors: &mut Errors,
) -> Vec<Parameter> {
    function.check_callable("a job", errors);
    let inputs = &function.sig.inputs;
    let is_associated = function.sig.receiver().is_some()
        || types::contains_ident(&function.sig, &|ident| ident == "Self");
    if is_associated && owner.is_none() && function.body.is_some() {
        errors.add_at_tokens(
            &function.sig.ident,
            "a job in an `impl` block requires the `Self` type; add `#[springtide::jobs]` to the block",
        );
    }

    let mut parameters = Vec::new();
    for input in inputs {
        let (attrs, span, receiver_form, mut ty) = match input {
            FnArg::Receiver(receiver) => {
                let form = ReceiverForm::from_receiver(receiver);
                if form.is_none() {
                    errors.add_at_tokens(
                        receiver,
                        "every run shares the value passed to `.state(..)`; take `&self` or `self: Arc<Self>`, and keep mutable state in a `Mutex` or an atomic",
                    );
                }
                (&receiver.attrs, receiver.self_token.span, form, syn::parse_quote!(Self))
            }
            // The `#[async_task]` that expands later removes it from the signature.
            FnArg::Typed(typed) if typed.attrs.iter().any(is_inject_attribute) => {
                if !function.has_attribute("async_task") {
                    errors.add_at_tokens(
                        &typed.pat,
                        "every parameter of a job is injected; remove `#[inject]`",
                    );
                }
                continue;
            }
            FnArg::Typed(typed) => {
                check_parameter_type(&typed.ty, errors);
                (&typed.attrs, typed.ty.span(), None, (*typed.ty).clone())
            }
        };
        if let Some(owner) = owner {
            owner.resolve_self(&mut ty);
        }
        parameters.push(Parameter { cfg: collect_cfg_attributes(attrs), span, receiver_form, ty });
    }
    parameters
}

fn check_parameter_type(ty: &Type, errors: &mut Errors) {
    if let Type::Reference(reference) = types::strip_groups(ty) {
        let referent = types::format_type(&reference.elem);
        let suggested_type = if referent == "Run" || referent.starts_with("State<") {
            referent
        } else {
            format!("State<{referent}>")
        };
        errors.add_at_tokens(
            ty,
            format!("a job takes `State<T>` and `Run`, not references; write `{suggested_type}`"),
        );
    } else if types::contains_ident(ty, &|ident| ident == "impl") {
        errors.add_at_tokens(ty, "a job cannot take `impl Trait`, because the type cannot be inferred; write `State<T>` with the type passed to `.state(..)`");
    }
}
