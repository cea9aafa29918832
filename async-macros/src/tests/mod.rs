//! Tests that need no compiler. Those that do are in the package `springtide-tests`.

mod arguments;
mod expansions;

use proc_macro2::TokenStream;

/// The `expand` function of an attribute.
type Expand = fn(&TokenStream, &TokenStream) -> TokenStream;

const ATTRIBUTES: [(&str, Expand); 6] = [
    ("async_task", crate::async_task::expand),
    ("scheduled", crate::scheduled::expand),
    ("jobs", crate::jobs::expand),
    ("executor", crate::executor::expand),
    ("main", crate::entry_point::expand),
    ("test", crate::test_case::expand),
];

/// Expands the first attribute of `item`, as the compiler would.
fn expand(item: TokenStream) -> TokenStream {
    let split = |input: syn::parse::ParseStream<'_>| {
        Ok((input.call(syn::Attribute::parse_outer)?, input.parse::<TokenStream>()?))
    };
    let (mut attrs, rest) = syn::parse::Parser::parse2(split, item).unwrap();
    let first = attrs.remove(0);
    let (_, expand) = ATTRIBUTES
        .iter()
        .find(|(name, _)| crate::function::ends_with_ident(first.path(), name))
        .unwrap();
    let args = first.meta.require_list().map(|list| list.tokens.clone());
    expand(&args.unwrap_or_default(), &quote::quote!(#(#attrs)* #rest))
}
