//! `#[test]`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{FnArg, PatType};

use crate::emit::{self, Runtime, generated};
use crate::errors::Errors;
use crate::function::Function;
use crate::options::{Grammar, Options, ValueKind};
use crate::types;

const GRAMMAR: Grammar = Grammar {
    attribute: "springtide::test",
    positional: None,
    options: &[
        ("start", ValueKind::Fixed(check_start)),
        ("jobs", ValueKind::List),
        ("runtime", ValueKind::Expression),
        ("clock", ValueKind::Fixed(|text| parse_clock(text).map(drop))),
    ],
};

pub(crate) fn expand(args: &TokenStream, item: &TokenStream) -> TokenStream {
    let mut errors = Errors::default();
    let options = GRAMMAR.parse(args.clone(), &mut errors);
    let Some(mut function) = Function::parse_item(GRAMMAR.attribute, item.clone(), &mut errors)
    else {
        return quote!(#errors #item);
    };
    let clock = options.get_text("clock").and_then(|clock| parse_clock(&clock.value()).ok());
    let clock = clock.unwrap_or("Virtual");
    if let Some(key) = options.get_key_span("start").filter(|_| clock == "Real") {
        errors.add_at_span(
            key,
            r#"the real clock cannot be set; remove `start` or `clock = "real"`"#,
        );
    }
    function.remove_conflicting_attribute("test", &mut errors);
    let previous_error_count = errors.count();
    check_signature(&function, &mut errors);

    if errors.count() > previous_error_count {
        function.nest_in_stub();
    } else {
        function.set_statements(build_test_body(&function, &options, clock));
        function.sig.asyncness = None;
        function.sig.inputs.clear();
    }
    quote!(#errors #[::core::prelude::v1::test] #function)
}

fn build_test_body(function: &Function, options: &Options, clock: &str) -> TokenStream {
    let clock = format_ident!("{clock}");
    let runtime = Runtime::from_options(options);
    let root = runtime.root();
    let (start, jobs) = (emit::build_optional_text(options, "start"), options.get_list("jobs"));
    let builder = runtime.emit_builder(options);
    let binding = match function.sig.inputs.first() {
        Some(FnArg::Typed(PatType { attrs, pat, ty, .. })) => {
            generated!(#(#attrs)* let #pat: #ty = test;)
        }
        _ => TokenStream::new(),
    };
    let body = emit::build_deferred_body(function, true, &binding);
    generated! {
        #runtime::test(
            #runtime::TestSpec { start: #start, jobs: &[#(#jobs),*], clock: #runtime::ClockKind::#clock },
            async { #builder },
            async |test: #root::testing::TestRuntime| #body.await,
        )
    }
}

fn check_signature(function: &Function, errors: &mut Errors) {
    function.check_callable("a test", errors);
    if !function.is_async() {
        errors.add_at_tokens(
            function.sig.fn_token,
            "this test runs on its own runtime; write `async fn`",
        );
    }
    for (index, input) in function.sig.inputs.iter().enumerate() {
        let by_value = matches!(input, FnArg::Typed(typed) if !matches!(types::strip_groups(&typed.ty), syn::Type::Reference(_)));
        if index > 0 || !by_value {
            errors.add_at_tokens(input, "a test takes `test: TestRuntime` or nothing");
        }
    }
}

fn check_start(text: &str) -> Result<(), String> {
    match text.parse::<jiff::Timestamp>() {
        Ok(_) => Ok(()),
        Err(error) => Err(format!(
            r#"`start` takes a date, a time and an offset, as in "2027-01-01T00:00:00Z": {error}"#
        )),
    }
}

/// Returns the variant of the runtime's `ClockKind`.
fn parse_clock(text: &str) -> Result<&'static str, String> {
    match text.trim().to_lowercase().as_str() {
        "real" => Ok("Real"),
        "manual" => Ok("Manual"),
        "virtual" => Ok("Virtual"),
        _ => Err(format!(r#"`{text}` is not a clock; write "virtual", "manual" or "real""#)),
    }
}
