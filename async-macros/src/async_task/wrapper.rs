//! The function that replaces the user's: it submits the body and returns a handle.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};
use syn::{ReturnType, Type};

use super::arguments::Arguments;
use super::inject::Injections;
use super::{bounds, call_options};
use crate::emit::{self, Runtime, create_hygienic_span, generated};
use crate::errors::Errors;
use crate::function::Function;
use crate::options::Options;

/// The expansion in parts, so that an option can replace one and keep the rest.
pub(super) struct Wrapper {
    /// The attributes and the signature that callers see.
    pub(super) function: Function,
    /// Declares the variable `__options`, and converts the arguments into owned values.
    pub(super) pack: TokenStream,
    /// A closure that owns the arguments and runs the user's statements.
    pub(super) body: TokenStream,
    /// An expression that registers the function and evaluates to its `&'static Function`.
    pub(super) registration: TokenStream,
    /// Submits the variable `body` as a call of the variable `function`, and returns the handle.
    pub(super) submit: TokenStream,
}

impl Wrapper {
    pub(super) fn new(
        mut function: Function,
        injections: &Injections<'_>,
        options: &Options,
        runtime: &Runtime,
    ) -> Self {
        // Each attempt at a durable call decodes its own arguments.
        let is_retried = options.get_text("retry").or(options.get_text("retry_for")).is_some()
            && !options.is_enabled("durable");
        let is_async = function.is_async();
        replace_never_type(&mut function);
        bounds::add_bounds(&mut function.sig, is_retried);
        call_options::mark_used_parameters(&mut function, options);
        let original_inputs = function.sig.inputs.clone();
        let arguments = Arguments::take_from(&mut function.sig, is_retried, runtime);
        let injected = injections.build_statements(&mut function, runtime);
        let call_options = call_options::build_call_options(
            &original_inputs,
            &function,
            injections,
            options,
            runtime,
        );
        let pack = [injected.pack, call_options, arguments.pack].into_iter().collect();
        let unpack = [injected.unpack, arguments.unpack].into_iter().collect();

        let mut body = emit::build_deferred_body(&function, is_async, &unpack);
        if is_async {
            body = generated!(move || #body);
        }
        let value = if is_async { generated!(body().await) } else { generated!(body()) };
        if let Some(classified) = runtime.emit_retry_if(options, &value) {
            let classified = if is_async { generated!(async move #classified) } else { classified };
            body = generated!({ let body = #body; move || #classified });
        }
        let registration = build_registration(&function, injections, options, runtime);
        let submit = build_submit(&function, is_retried, runtime);
        set_handle_output(&mut function, runtime);
        Self { function, pack, body, registration, submit }
    }
}

impl ToTokens for Wrapper {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let Self { function, pack, body, registration, submit } = self;
        let mut function = function.clone();
        function.set_statements(generated! {
            #pack
            let body = #body;
            let function = #registration;
            #submit
        });
        function.to_tokens(tokens);
    }
}

/// The expansion for an invalid signature. It reports `errors`, but still returns a handle and
/// contains the body, so that callers compile and editors keep working.
pub(super) fn expand_fallback(
    mut function: Function,
    injections: &Injections<'_>,
    runtime: &Runtime,
    errors: &Errors,
) -> TokenStream {
    replace_never_type(&mut function);
    // An `async` block accepts the statements of either kind of function, whatever they borrow.
    let body = emit::build_deferred_body(&function, true, &injections.build_placeholders());
    function.set_statements(generated!(let _ = #body; ::core::unreachable!()));
    function.sig.constness = None;
    function.sig.abi = None;
    set_handle_output(&mut function, runtime);
    quote!(#errors #function)
}

/// `TaskHandle<!>` cannot be written on stable Rust.
fn replace_never_type(function: &mut Function) {
    if let ReturnType::Type(_, output) = &mut function.sig.output
        && matches!(**output, Type::Never(_))
    {
        **output = syn::parse_quote!(::core::convert::Infallible);
    }
}

fn set_handle_output(function: &mut Function, runtime: &Runtime) {
    let (root, output) = (runtime.root(), function.output());
    function.sig.asyncness = None;
    function.sig.output = syn::parse_quote!(-> #root::TaskHandle<#output>);
    // Dropping the handle is a normal way to call a task.
    function.attrs.push(syn::parse_quote!(#[allow(clippy::must_use_candidate)]));
    if !function.has_attribute("track_caller") {
        function.attrs.push(syn::parse_quote!(#[track_caller]));
    }
}

fn build_registration(
    function: &Function,
    injections: &Injections<'_>,
    options: &Options,
    runtime: &Runtime,
) -> TokenStream {
    let site = runtime.emit_site(function);
    let name = options.get_text("name").map_or_else(|| function.name(), syn::LitStr::value);
    let executor = emit::build_optional_text(options, "executor");
    let kind = runtime.emit_kind(function.is_async());
    let policy = runtime.emit_policy(options);
    let limits = call_options::build_limit_spec(options, runtime);
    let check_injected = injections.build_check();
    let (web, durable) = (options.is_enabled("web"), options.is_enabled("durable"));
    // Items have no hygiene, so these get a block of their own.
    generated!({
        static FUNCTION: #runtime::Function = #runtime::Function::new(#runtime::FunctionSpec {
            site: #site,
            name: #name,
            executor: #executor,
            kind: #kind,
            policy: #policy,
            limits: &#limits,
            check_injected: #check_injected,
            web: #web,
            durable: #durable,
        });
        #runtime::inventory::submit!(#runtime::FunctionEntry(&FUNCTION));
        &FUNCTION
    })
}

fn build_submit(function: &Function, is_retried: bool, runtime: &Runtime) -> TokenStream {
    let (call, probe) = match (function.is_async(), is_retried) {
        (false, false) => ("call_blocking", "returned_by"),
        (false, true) => ("retry_blocking", "returned_by"),
        (true, false) => ("call_async", "awaited_from"),
        (true, true) => ("retry_async", "awaited_from"),
    };
    let classifier = runtime.emit_classifier(probe);
    let span = function.output_span();
    let (runtime, call) = (runtime.relocate(span), Ident::new(call, create_hygienic_span(span)));
    generated!(at span => #classifier #runtime::#call(function, __options, body, classifier))
}
