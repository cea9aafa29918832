//! Code generation that several attributes share.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::Path;

use crate::function::Function;
use crate::options::Options;
use crate::types;

/// `quote!` with hygiene: generated variables and the user's variables cannot refer to each other.
macro_rules! generated {
    (at $span:expr => $($tokens:tt)*) => {
        ::quote::quote_spanned!($crate::emit::create_hygienic_span($span)=> $($tokens)*)
    };
    ($($tokens:tt)*) => {
        ::quote::quote_spanned!(::proc_macro2::Span::mixed_site()=> $($tokens)*)
    };
}
pub(crate) use generated;

/// Returns a span that diagnostics show at `location`, but that name resolution and lints attribute
/// to the macro.
pub(crate) fn create_hygienic_span(location: Span) -> Span {
    Span::mixed_site().located_at(location)
}

/// The path of the `springtide` crate. As tokens, the hidden module that generated code calls.
pub(crate) struct Runtime(Path);

impl Runtime {
    pub(crate) fn from_options(options: &Options) -> Self {
        let named = options.get_path("crate").cloned();
        Self(named.unwrap_or_else(|| syn::parse_quote!(::springtide)))
    }

    pub(crate) fn root(&self) -> &Path {
        &self.0
    }

    /// Returns the hidden module's path, with spans that show its errors at `location`.
    pub(crate) fn relocate(&self, location: Span) -> TokenStream {
        let relocate_token = |mut token: proc_macro2::TokenTree| {
            token.set_span(token.span().located_at(location));
            token
        };
        self.to_token_stream().into_iter().map(relocate_token).collect()
    }

    /// Emits the source location of `function`.
    pub(crate) fn emit_site(&self, function: &Function) -> TokenStream {
        let name = function.name();
        // With the span of the name, `line!` returns the function's line, not the attribute's.
        let position = quote_spanned! {function.sig.ident.span()=>
            file: ::core::file!(), line: ::core::line!()
        };
        quote!(#self::Site { function: #name, module: ::core::module_path!(), #position })
    }

    pub(crate) fn emit_kind(&self, is_async: bool) -> TokenStream {
        if is_async { quote!(#self::Kind::Async) } else { quote!(#self::Kind::Blocking) }
    }

    pub(crate) fn emit_policy(&self, options: &Options) -> TokenStream {
        let fields = build_text_fields(
            options,
            &["timeout", "retry", "backoff", "max_backoff", "multiplier", "retry_for"],
        );
        quote!(#self::PolicySpec { #fields })
    }

    /// Wraps `value`, which evaluates to a body's result, so that `retry_if` sees its error.
    pub(crate) fn emit_retry_if(
        &self,
        options: &Options,
        value: &TokenStream,
    ) -> Option<TokenStream> {
        let retry_if = options.get_expression("retry_if")?;
        let span = syn::spanned::Spanned::span(retry_if);
        let private = self.relocate(span);
        Some(generated!(at span => {
            let output = #value;
            #private::apply_retry_if(&output, #retry_if);
            output
        }))
    }

    /// Declares the result classifier, which determines whether the result of `body` is a failure.
    pub(crate) fn emit_classifier(&self, probe: &str) -> TokenStream {
        let probe = syn::Ident::new(probe, Span::mixed_site());
        generated! {
            let classifier = {
                use #self::probe::*;
                (&&&&&&Probe::#probe(&body)).select_classifier()
            };
        }
    }

    /// Emits the `runtime = ..` option, or a default builder.
    pub(crate) fn emit_builder(&self, options: &Options) -> TokenStream {
        let root = self.root();
        let Some(builder) = options.get_expression("runtime") else {
            return quote!(#root::Runtime::builder());
        };
        // The type annotation makes the compiler report a mismatch at the user's expression.
        generated!(let builder: #root::Builder = #builder; builder)
    }
}

impl ToTokens for Runtime {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let root = self.root();
        tokens.extend(quote!(#root::__private));
    }
}

/// The option `name` as an `Option<&'static str>`.
pub(crate) fn build_optional_text(options: &Options, name: &str) -> TokenStream {
    options.get_text(name).map_or_else(
        || quote!(::core::option::Option::None),
        |text| quote!(::core::option::Option::Some(#text)),
    )
}

/// A struct field for each of the options `names`.
pub(crate) fn build_text_fields(options: &Options, names: &[&str]) -> TokenStream {
    let fields = names.iter().map(|name| syn::Ident::new(name, Span::call_site()));
    let values = names.iter().map(|name| build_optional_text(options, name));
    quote!(#(#fields: #values,)*)
}

/// The body of `function` as a closure, or an `async` block, that runs `bindings` first.
///
/// The output type is annotated, so that `?`, `return` and coercions work as in the function.
pub(crate) fn build_deferred_body(
    function: &Function,
    is_async: bool,
    bindings: &TokenStream,
) -> TokenStream {
    let Some(body) = &function.body else {
        return TokenStream::new();
    };
    let output = types::erase_impl_traits(&function.output());
    let statements = &body.statements;
    let block = generated!(at body.braces.span.join() => { #statements });
    // Binding the result drops the last expression's temporaries before the parameters.
    let run = generated! {
        #bindings
        #[allow(clippy::diverging_sub_expression)]
        let output: #output = #block;
        #[allow(unreachable_code)]
        output
    };
    if is_async {
        // An `async` block has no return type, so an unreachable `return` fixes it.
        generated!(async move {
            if let ::core::option::Option::Some(output) = ::core::option::Option::None::<#output> {
                return output;
            }
            #run
        })
    } else {
        generated!(move || -> #output { #run })
    }
}
