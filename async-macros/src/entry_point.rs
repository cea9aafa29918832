//! `#[main]`.

use proc_macro2::TokenStream;
use quote::quote;

use crate::emit::{self, Runtime, generated};
use crate::errors::Errors;
use crate::function::Function;
use crate::options::{Grammar, ValueKind};

const GRAMMAR: Grammar = Grammar {
    attribute: "springtide::main",
    positional: None,
    options: &[("runtime", ValueKind::Expression)],
};

pub(crate) fn expand(args: &TokenStream, item: &TokenStream) -> TokenStream {
    let mut errors = Errors::default();
    let options = GRAMMAR.parse(args.clone(), &mut errors);
    let Some(mut function) = Function::parse_item(GRAMMAR.attribute, item.clone(), &mut errors)
    else {
        return quote!(#errors #item);
    };
    function.remove_conflicting_attribute("main", &mut errors);
    let previous_error_count = errors.count();
    check_signature(&function, &mut errors);

    let runtime = Runtime::from_options(&options);
    let builder = runtime.emit_builder(&options);
    let body = emit::build_deferred_body(&function, function.is_async(), &TokenStream::new());
    let span = function.output_span();
    let private = runtime.relocate(span);
    let run = if function.is_async() {
        generated!(at span => #private::main_async(async { #builder }, body))
    } else {
        generated!(at span => #private::main_blocking({ #builder }, body))
    };
    if errors.count() > previous_error_count {
        function.nest_in_stub();
    } else {
        function.set_statements(generated!(let body = #body; #run));
        function.sig.asyncness = None;
        function.sig.output = syn::parse_quote!(-> ::std::process::ExitCode);
    }
    quote!(#errors #function)
}

fn check_signature(function: &Function, errors: &mut Errors) {
    function.check_callable("`main`", errors);
    if !function.sig.inputs.is_empty() {
        errors.add_at_tokens(
            &function.sig.inputs,
            "`main` takes no arguments; to set up the runtime, write `#[springtide::main(runtime = Runtime::builder()..)]`",
        );
    }
}
