//! `#[scheduled]`.

mod options;
mod parameters;
mod registration;

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::Meta;
use syn::spanned::Spanned;

use self::options::JobOptions;
use crate::errors::Errors;
use crate::function::{Function, ends_with_ident, is_inject_attribute};
use crate::owner::Owner;

pub(crate) fn expand(args: &TokenStream, item: &TokenStream) -> TokenStream {
    let mut errors = Errors::default();
    let Some(mut function) = Function::parse_item("scheduled", item.clone(), &mut errors) else {
        return quote!(#errors #item);
    };
    let (owner, args) = Owner::split_from(args.clone());
    let mut attributes = vec![(Span::call_site(), args)];
    attributes.extend(take_stacked_attributes(&mut function, &mut errors));

    let options = JobOptions::parse(attributes, &mut errors);
    let parameters = parameters::parse_parameters(&function, owner.as_ref(), &mut errors);
    if errors.count() > 0 || matches!(owner, Some(Owner::Invalid)) {
        if !function.has_attribute("async_task") {
            for input in &mut function.sig.inputs {
                if let syn::FnArg::Typed(typed) = input {
                    typed.attrs.retain(|attr| !is_inject_attribute(attr));
                }
            }
        }
        return quote!(#errors #function);
    }

    let registration =
        registration::build_registration(&function, owner.as_ref(), &parameters, &options);
    if !parameters.is_empty() {
        // The scheduler passes them by value, whatever the body does with them.
        function.attrs.push(syn::parse_quote!(#[allow(clippy::needless_pass_by_value)]));
    }
    let (Some(_), Some(body)) = (&owner, &function.body) else {
        // If the registration were in the body, it could silently resolve to a free function of the
        // same name.
        return quote!(#function #registration);
    };
    // An `impl` block cannot contain the registration, but a body can.
    let statements = &body.statements;
    function.set_statements(quote!(#registration #statements));
    quote!(#function)
}

/// Removes the other `#[scheduled]` attributes, and returns the span and arguments of each.
fn take_stacked_attributes(
    function: &mut Function,
    errors: &mut Errors,
) -> Vec<(Span, TokenStream)> {
    let stacked = function.attrs.extract_if(.., |attr| ends_with_ident(attr.path(), "scheduled"));
    stacked
        .filter_map(|attr| match attr.meta {
            Meta::Path(path) => Some((path.span(), TokenStream::new())),
            Meta::List(list) => Some((list.path.span(), Owner::split_from(list.tokens).1)),
            Meta::NameValue(pair) => {
                errors.add_at_tokens(
                    pair,
                    r#"options go in parentheses: `#[scheduled(cron = "..")]`"#,
                );
                None
            }
        })
        .collect()
}
