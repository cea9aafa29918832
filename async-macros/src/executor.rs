//! `#[executor]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ReturnType;

use crate::emit::{Runtime, generated};
use crate::errors::Errors;
use crate::function::Function;
use crate::options::{Grammar, ValueKind, check};

const GRAMMAR: Grammar = Grammar {
    attribute: "executor",
    positional: Some("name"),
    options: &[("name", ValueKind::Fixed(check::check_name))],
};

pub(crate) fn expand(args: &TokenStream, item: &TokenStream) -> TokenStream {
    let mut errors = Errors::default();
    let options = GRAMMAR.parse(args.clone(), &mut errors);
    let Some(function) = Function::parse_item(GRAMMAR.attribute, item.clone(), &mut errors) else {
        return quote!(#errors #item);
    };
    check_signature(&function, &mut errors);
    if errors.count() > 0 {
        return quote!(#errors #item);
    }

    let runtime = Runtime::from_options(&options);
    let site = runtime.emit_site(&function);
    let name = options.get_text("name").map_or_else(|| function.name(), syn::LitStr::value);
    let span = function.output_span();
    let mut ident = function.sig.ident.clone();
    ident.set_span(ident.span().located_at(span));
    let build = generated!(at span => || ::core::convert::Into::into(#ident()));
    generated! {
        #item
        #runtime::inventory::submit!(
            #runtime::ExecutorEntry { site: #site, name: #name, build: #build }
        );
    }
}

fn check_signature(function: &Function, errors: &mut Errors) {
    let sig = &function.sig;
    function.check_callable("an executor's function", errors);
    if let Some(token) = sig.asyncness {
        errors.add_at_tokens(
            token,
            "executors are built before anything can be awaited; remove `async`",
        );
    }
    if !sig.inputs.is_empty() {
        errors.add_at_tokens(
            &sig.inputs,
            "an executor's function takes no arguments; for an executor that depends on other values, use `Runtime::builder().executor(..)`",
        );
    }
    if matches!(sig.output, ReturnType::Default) {
        errors.add_at_tokens(&sig.ident, "this function must return the executor; add `-> Pool`");
    }
}
