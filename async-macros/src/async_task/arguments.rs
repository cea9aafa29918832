//! Moves the arguments from the caller's thread into the task.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};
use syn::spanned::Spanned;
use syn::{FnArg, Pat, PatType, Signature, Type};

use super::borrows::PassingMode;
use crate::emit::{Runtime, create_hygienic_span, generated};
use crate::function::collect_cfg_attributes;
use crate::types;

/// The statements that move the arguments into the task.
#[derive(Default)]
pub(super) struct Arguments {
    /// Run by the caller: stores each argument, as an owned value, in the variable that `sig`
    /// names.
    pub(super) pack: TokenStream,
    /// Run by the task: binds the user's patterns. It references every argument in full, because
    /// the closure would otherwise not capture unused ones, and they would be dropped early.
    pub(super) unpack: TokenStream,
}

impl Arguments {
    /// Replaces each pattern in `sig` by a plain variable, which the body cannot see.
    pub(super) fn take_from(sig: &mut Signature, is_retried: bool, runtime: &Runtime) -> Self {
        let mut arguments = Self::default();
        let mut variables = Vec::new();
        for input in &mut sig.inputs {
            match input {
                FnArg::Receiver(_) => {}
                FnArg::Typed(typed) => {
                    let variable = create_variable(&typed.pat, &variables);
                    arguments.add_argument(typed, &variable, is_retried, runtime);
                    *typed.pat = syn::parse_quote!(#variable);
                    typed.attrs.retain(|attr| attr.path().is_ident("cfg"));
                    variables.push(variable);
                }
            }
        }
        arguments
    }

    fn add_argument(
        &mut self,
        typed: &PatType,
        variable: &Ident,
        is_retried: bool,
        runtime: &Runtime,
    ) {
        let PatType { attrs, pat, ty, .. } = typed;
        let cfg = collect_cfg_attributes(attrs);
        let passing_mode = PassingMode::from_type(ty);

        // Each argument is checked separately, so that a missing bound is reported at its type.
        let span = ty.span();
        let mut value = variable.clone();
        value.set_span(create_hygienic_span(span));
        let private = runtime.relocate(span);
        let mut owned = match passing_mode {
            PassingMode::Copied { referent } => {
                let copy = select_copy_function(referent, span);
                generated!(at span => #private::#copy(#value))
            }
            PassingMode::CopiedIfSome { referent } => {
                let copy = select_copy_function(referent, span);
                generated!(at span => #value.map(#private::#copy))
            }
            PassingMode::Moved | PassingMode::Invalid(_) => quote!(#value),
        };
        if is_retried {
            owned = generated!(at span => #private::require_clone(#owned));
        }
        self.pack
            .extend(generated!(at span => #cfg let #variable = #private::require_send(#owned);));

        let binding = match passing_mode {
            PassingMode::Copied { referent } => {
                let referent = types::erase_impl_traits(referent);
                generated!(#pat: &#referent = &#variable)
            }
            PassingMode::CopiedIfSome { referent } => {
                let referent = types::erase_impl_traits(referent);
                generated!(#pat = #variable.as_ref().map(|owned| -> &#referent { owned }))
            }
            PassingMode::Moved | PassingMode::Invalid(_) => generated!(#pat = #variable),
        };
        // A pattern such as `_` or `(a, ..)` does not move the entire argument.
        let moves_entire_argument =
            matches!(&**pat, Pat::Ident(name) if name.by_ref.is_none() && name.subpat.is_none());
        if !moves_entire_argument || !matches!(passing_mode, PassingMode::Moved) {
            self.unpack.extend(generated!(#cfg let mut #variable = #variable;));
        }
        if matches!(&**pat, Pat::Ident(name) if name.ident.to_string().starts_with('_')) {
            self.unpack.extend(generated!(#[allow(clippy::no_effect_underscore_binding)]));
        }
        self.unpack.extend(generated!(#(#attrs)* let #binding;));
    }
}

/// Returns the name of the runtime function that copies `referent`.
fn select_copy_function(referent: &Type, span: Span) -> Ident {
    let is_slice = matches!(types::strip_groups(referent), Type::Slice(_));
    Ident::new(if is_slice { "copy_slice" } else { "copy_borrowed" }, create_hygienic_span(span))
}

/// Keeps the user's name where there is one, because documentation and editors show it.
fn create_variable(pattern: &Pat, used_names: &[Ident]) -> Ident {
    let mut variable = match pattern {
        Pat::Ident(named) if !used_names.contains(&named.ident) => named.ident.clone(),
        _ => format_ident!("__arg{}", used_names.len()),
    };
    variable.set_span(create_hygienic_span(pattern.span()));
    variable
}
