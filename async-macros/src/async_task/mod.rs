//! `#[async_task]`.

mod arguments;
mod borrows;
mod bounds;
mod call_options;
mod durable;
mod inject;
mod receiver;
mod rename;
mod validate;
mod web;
mod wrapper;

use proc_macro2::TokenStream;
use quote::quote;
use springtide_schedule::Rate;

use self::inject::Injections;
use self::receiver::ReceiverMode;
use self::wrapper::Wrapper;
use crate::emit::Runtime;
use crate::errors::Errors;
use crate::function::Function;
use crate::options::{Grammar, ValueKind, check};
use crate::owner::Owner;

const GRAMMAR: Grammar = Grammar {
    attribute: "async_task",
    positional: Some("executor"),
    options: &[
        ("executor", ValueKind::Configurable(check::check_name)),
        ("name", ValueKind::Fixed(check::check_name)),
        ("timeout", ValueKind::Configurable(check::check_timeout)),
        ("retry", ValueKind::Configurable(check::check_retry_count)),
        ("backoff", ValueKind::Configurable(check::check_duration)),
        ("max_backoff", ValueKind::Configurable(check::check_duration)),
        ("multiplier", ValueKind::Configurable(check::check_multiplier)),
        ("retry_for", ValueKind::Configurable(check::check_nonzero_duration)),
        ("retry_if", ValueKind::Expression),
        ("key", ValueKind::Expression),
        ("max_concurrency", ValueKind::Configurable(check::check_concurrency)),
        ("rate_limit", ValueKind::Configurable(check::parses_as::<Rate>)),
        ("limit_group", ValueKind::Configurable(check::check_name)),
        ("debounce", ValueKind::Configurable(check::check_nonzero_duration)),
        ("max_debounce", ValueKind::Configurable(check::check_nonzero_duration)),
        ("priority", ValueKind::Expression),
        ("web", ValueKind::Flag),
        ("durable", ValueKind::Flag),
    ],
};

pub(crate) fn expand(args: &TokenStream, item: &TokenStream) -> TokenStream {
    let mut errors = Errors::default();
    let (owner, own_args) = Owner::split_from(args.clone());
    let options = GRAMMAR.parse(own_args, &mut errors);
    let runtime = Runtime::from_options(&options);
    let Some(mut function) = Function::parse_item(GRAMMAR.attribute, item.clone(), &mut errors)
    else {
        return quote!(#errors #item);
    };

    // `#[instrument]` must wrap the body, not the code that submits it, so it expands first.
    if function.has_attribute("instrument") {
        let root = runtime.root();
        function.attrs.push(syn::parse_quote!(#[#root::async_task(#args)]));
        return quote!(#function);
    }

    validate::check_options(&options, &function, &mut errors);
    let option_error_count = errors.count();
    let receiver = ReceiverMode::select(&function, owner.as_ref(), &options, &mut errors);
    let injections = Injections::take_from(&mut function, owner.as_ref(), receiver, &mut errors);
    validate::check_signature(&function.sig, &mut errors);
    if errors.count() > option_error_count || matches!(owner, Some(Owner::Invalid)) {
        return wrapper::expand_fallback(function, &injections, &runtime, &errors);
    }
    if options.is_enabled("durable") && function.body.is_some() {
        let durable = durable::expand(function, &injections, &options, &runtime, &mut errors);
        return quote!(#errors #durable);
    }

    // An option that changes the expansion replaces its part of the wrapper here.
    let is_async = function.is_async();
    let mut wrapper = Wrapper::new(function, &injections, &options, &runtime);
    if options.is_enabled("web") {
        web::adapt_wrapper(&mut wrapper, is_async, &runtime);
    }
    quote!(#errors #wrapper)
}
