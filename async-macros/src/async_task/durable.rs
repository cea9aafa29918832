//! `#[async_task(durable)]`: the caller only encodes the arguments. The body moves into a static,
//! so that any replica that claims the call can run it.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{FnArg, Pat, ReturnType, Signature, Type};

use super::borrows::PassingMode;
use super::inject::Injections;
use super::wrapper::{self, Wrapper};
use crate::emit::{Runtime, create_hygienic_span, generated};
use crate::errors::Errors;
use crate::function::{Function, collect_cfg_attributes};
use crate::options::Options;
use crate::types;

/// Reports what a stored call cannot contain: generic types or a borrow.
fn check_storable(options: &Options, function: &Function, errors: &mut Errors) {
    if let Some(key) = options.get_key_span("web") {
        errors.add_at_span(key, "a request cannot be stored, so a `web` handler cannot be `durable`; call a durable function from it");
    }
    let sig = &function.sig;
    if let Some(parameter) =
        sig.generics.params.iter().find(|param| !matches!(param, syn::GenericParam::Lifetime(_)))
    {
        errors.add_at_tokens(parameter, "a stored call does not record its types, so a durable function cannot be generic; use a concrete type");
    }
    let mut keys = Vec::new();
    for input in &sig.inputs {
        let FnArg::Typed(typed) = input else { continue };
        check_argument_type(&typed.ty, errors);
        if let Pat::Ident(named) = &*typed.pat
            && collect_cfg_attributes(&typed.attrs).is_empty()
        {
            let key = get_storage_key(&named.ident);
            if keys.contains(&key) {
                errors.add_at_tokens(
                    named,
                    format!("two arguments would be stored as `{key}`; rename one"),
                );
            }
            keys.push(key);
        }
    }
    if let ReturnType::Type(_, output) = &sig.output {
        if matches!(**output, Type::Never(_)) {
            errors.add_at_tokens(
                output,
                "a durable call that never returns would never leave the queue; return `()`",
            );
        }
        check_concrete_type(output, errors);
    }
}

fn check_argument_type(ty: &Type, errors: &mut Errors) {
    if matches!(PassingMode::from_type(ty), PassingMode::Moved)
        && matches!(types::strip_groups(ty), Type::Reference(_))
    {
        errors.add_at_tokens(ty, "a stored argument is read back from the database, so it cannot be `'static`; remove the lifetime");
    }
    check_concrete_type(ty, errors);
}

fn check_concrete_type(ty: &Type, errors: &mut Errors) {
    if types::contains_ident(ty, &|ident| ident == "impl") {
        errors.add_at_tokens(ty, "a stored call does not record its types, so a durable function cannot use `impl Trait`; use a concrete type");
    } else if types::contains_ident(ty, &|ident| ident == "Self") {
        errors.add_at_tokens(ty, "a durable function is registered outside its `impl`, so it cannot use `Self`; use a concrete type");
    }
}

/// Returns the storage key, which does not change when an unused parameter gains a `_` prefix.
fn get_storage_key(variable: &Ident) -> String {
    variable.unraw().to_string().trim_start_matches('_').to_owned()
}

pub(super) fn expand(
    mut original: Function,
    injections: &Injections<'_>,
    options: &Options,
    runtime: &Runtime,
    errors: &mut Errors,
) -> TokenStream {
    let previous_error_count = errors.count();
    let self_alias = injections.resolve_self(&mut original);
    check_storable(options, &original, errors);
    if errors.count() > previous_error_count {
        return wrapper::expand_fallback(original, injections, runtime, &Errors::default());
    }
    let (is_async, output, span) = (original.is_async(), original.output(), original.output_span());
    let Wrapper { mut function, pack, body, registration, .. } =
        Wrapper::new(original, injections, options, runtime);
    let (encode, decode) = build_codec(&function.sig, runtime);

    let root = runtime.root();
    let is_result = generated!({
        #[allow(unused_imports)]
        use #runtime::AnyShape as _;
        #runtime::Shape::<#output>::IS_RESULT
    });
    let value = match &output {
        Type::Tuple(unit) if unit.elems.is_empty() => quote!(()),
        _ => quote!(<#output as #runtime::Returned<#is_result>>::Value),
    };
    function.sig.output = syn::parse_quote!(-> #root::cluster::DurableCall<#value>);

    let (probe, constructor) =
        if is_async { ("awaited_from", "from_async") } else { ("returned_by", "from_blocking") };
    let classifier = runtime.emit_classifier(probe);
    let (private, constructor) =
        (runtime.relocate(span), format_ident!("{constructor}", span = create_hygienic_span(span)));
    let attempt = generated!(at span => #private::Attempt::#constructor::<#is_result, _, _>(body, classifier));
    function.set_statements(generated! {
        #self_alias
        static __SPRINGTIDE_DURABLE: #runtime::Durable = #runtime::Durable {
            function: #registration,
            prepare: |__arguments| {
                #decode
                let body = #body;
                #classifier
                ::core::result::Result::Ok(#attempt)
            },
        };
        #runtime::inventory::submit!(#runtime::DurableEntry(&__SPRINGTIDE_DURABLE));
        #pack
        #root::cluster::DurableCall::new(&__SPRINGTIDE_DURABLE, __options, |__arguments| {
            #encode
            ::core::result::Result::Ok(())
        })
    });
    function.into_token_stream()
}

/// Returns the statements that encode each of `sig`'s variables, and those that decode them.
fn build_codec(sig: &Signature, runtime: &Runtime) -> (TokenStream, TokenStream) {
    let (mut encode, mut decode) = (TokenStream::new(), TokenStream::new());
    for input in &sig.inputs {
        let FnArg::Typed(typed) = input else { continue };
        let Pat::Ident(syn::PatIdent { ident: variable, .. }) = &*typed.pat else { continue };
        let (cfg, key, span) =
            (collect_cfg_attributes(&typed.attrs), get_storage_key(variable), typed.ty.span());
        let owned = match PassingMode::from_type(&typed.ty) {
            PassingMode::Copied { referent } => {
                generated!(at span => <#referent as ::std::borrow::ToOwned>::Owned)
            }
            PassingMode::CopiedIfSome { referent } => {
                generated!(at span => ::core::option::Option<<#referent as ::std::borrow::ToOwned>::Owned>)
            }
            PassingMode::Moved | PassingMode::Invalid(_) => typed.ty.to_token_stream(),
        };
        let private = runtime.relocate(span);
        let parameter = generated!(at span => #private::Parameter::<#owned>::named(#key));
        encode.extend(generated!(#cfg #parameter.put(__arguments, &#variable)?;));
        decode.extend(generated!(#cfg let #variable = #parameter.take(__arguments)?;));
    }
    (encode, decode)
}

#[cfg(test)]
mod tests {
    use quote::quote;

    #[test]
    #[rustfmt::skip]
    fn reports_each_unsupported_signature_once() {
        for (extra_options, item, expected) in [
            (quote!(web), quote!(async fn f() {}), "a `web` handler cannot be `durable`"),
            (quote!(), quote!(fn f<T>(x: T) {}), "cannot be generic"),
            (quote!(), quote!(fn f<const N: usize>() {}), "cannot be generic"),
            (quote!(), quote!(fn f(x: impl Into<u8>) {}), "cannot use `impl Trait`"),
            (quote!(), quote!(fn f(self: Arc<Self>) {}), "cannot take `self`"),
            (quote!(), quote!(fn f() -> Vec<Self> {}), "cannot use `Self`"),
            (quote!(), quote!(fn f(x: &'static str) {}), "remove the lifetime"),
            (quote!(), quote!(fn f(x: u8, _x: u8) {}), "would be stored as `x`"),
            (quote!(), quote!(fn f() -> ! {}), "never returns"),
        ] {
            let output = super::super::expand(&quote!(durable, #extra_options), &item).to_string();
            assert!(output.contains(expected), "{output}");
            assert_eq!(output.matches("compile_error").count(), 1, "{output}");
        }
    }
}
