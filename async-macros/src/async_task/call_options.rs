//! The options that each call evaluates, and the limits that they belong to.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{FnArg, Pat, Token};

use super::inject::Injections;
use crate::emit::{self, Runtime, create_hygienic_span, generated};
use crate::function::{Function, collect_cfg_attributes};
use crate::options::Options;
use crate::types;

const LIMIT_OPTIONS: [&str; 5] =
    ["max_concurrency", "rate_limit", "limit_group", "debounce", "max_debounce"];

pub(super) fn build_limit_spec(options: &Options, runtime: &Runtime) -> TokenStream {
    let has_priority = options.get_expression("priority").is_some();
    if !has_priority && LIMIT_OPTIONS.iter().all(|name| options.get_text(name).is_none()) {
        return quote!(#runtime::LimitSpec::NONE);
    }
    let fields = emit::build_text_fields(options, &LIMIT_OPTIONS);
    quote!(#runtime::LimitSpec { #fields has_priority: #has_priority })
}

fn is_used_by_options(pattern: &Pat, options: &Options) -> bool {
    ["key", "priority"].into_iter().filter_map(|name| options.get_expression(name)).any(|value| {
        // As text, because a format string can capture a parameter.
        let text = value.to_token_stream().to_string();
        let list_words = || text.split(|it: char| !it.is_alphanumeric() && !"_#".contains(it));
        types::contains_ident(pattern, &|ident| list_words().any(|word| ident == word))
    })
}

/// A parameter that an option uses is not unused, even if the body ignores it.
pub(super) fn mark_used_parameters(function: &mut Function, options: &Options) {
    for input in &mut function.sig.inputs {
        if let FnArg::Typed(typed) = input
            && is_used_by_options(&typed.pat, options)
        {
            typed.attrs.push(syn::parse_quote!(#[allow(unused_variables)]));
        }
    }
}

/// Declares the variable `__options`. `original_inputs` has the user's patterns, and `function` the
/// variables that have replaced them.
pub(super) fn build_call_options(
    original_inputs: &Punctuated<FnArg, Token![,]>,
    function: &Function,
    injections: &Injections<'_>,
    options: &Options,
    runtime: &Runtime,
) -> TokenStream {
    let mut setters = TokenStream::new();
    for (option, setter) in [("key", "set_key"), ("priority", "set_priority")] {
        if let Some(expression) = options.get_expression(option) {
            let span = expression.span();
            let (private, setter) =
                (runtime.relocate(span), syn::Ident::new(setter, create_hygienic_span(span)));
            setters
                .extend(generated!(at span => #private::#setter(&mut __options, &(#expression));));
        }
    }
    if let Some((ty, receiver)) = injections.get_state_type().zip(function.sig.receiver()) {
        let this = receiver.self_token;
        setters.extend(generated!(#runtime::check_receiver::<#ty>(&mut __options, &#this);));
    }
    if setters.is_empty() {
        return generated!(let __options = ::core::option::Option::None;);
    }

    let (mut bindings, mut restorations) = (TokenStream::new(), TokenStream::new());
    for (original, replaced) in original_inputs.iter().zip(&function.sig.inputs) {
        let (FnArg::Typed(original), FnArg::Typed(replaced)) = (original, replaced) else {
            continue;
        };
        if !is_used_by_options(&original.pat, options) {
            continue;
        }
        let (cfg, variable) =
            (collect_cfg_attributes(&original.attrs), replaced.pat.to_token_stream());
        match &*original.pat {
            Pat::Ident(syn::PatIdent { ident, subpat: None, .. }) => {
                bindings.extend(generated!(#cfg let #ident = #variable;));
                restorations.extend(generated!(#cfg let #variable = #ident;));
            }
            pattern => bindings
                .extend(generated!(#cfg #[allow(unused_variables)] let #pattern = &#variable;)),
        }
    }
    generated! {
        let mut __options = <#runtime::CallOptions as ::core::default::Default>::default();
        #bindings
        #setters
        #restorations
        let __options = ::core::option::Option::Some(__options);
    }
}
