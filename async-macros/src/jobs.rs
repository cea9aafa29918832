//! `#[jobs]`. It only passes the `Self` type to each `#[scheduled]` and `#[async_task]`, which
//! expands separately, so `#[cfg]`, imports and other attributes work as on a free function.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::quote;
use syn::punctuated::Punctuated;
use syn::{ImplItem, ItemImpl, Meta, Token};

use crate::errors::Errors;
use crate::function::ends_with_ident;
use crate::options::Grammar;
use crate::owner::Owner;

const GRAMMAR: Grammar = Grammar { attribute: "jobs", positional: None, options: &[] };

pub(crate) fn expand(args: &TokenStream, item: &TokenStream) -> TokenStream {
    let mut errors = Errors::default();
    let options = GRAMMAR.parse(args.clone(), &mut errors);
    let Ok(mut block) = syn::parse2::<ItemImpl>(item.clone()) else {
        errors.add_at_span(
            Span::call_site(),
            "`#[jobs]` applies to the `impl` block around `#[scheduled]` methods; move it there",
        );
        return quote!(#errors #item);
    };

    let owner = if block.generics.params.is_empty() {
        let of_trait = block.trait_.as_ref().map(|(path, _)| path.clone());
        Owner::Impl { ty: block.self_ty.clone(), of_trait }
    } else {
        errors.add_at_tokens(
            &block.generics,
            "jobs cannot be in a generic `impl`, because its type parameters cannot be inferred; use concrete types, as in `impl Service<Postgres>`",
        );
        Owner::Invalid
    };
    let prefix = OwnerPrefix { owner, root: options.get_path("crate").cloned() };
    for item in &mut block.items {
        if let ImplItem::Fn(method) = item {
            for attr in &mut method.attrs {
                prefix.add_to(&mut attr.meta);
            }
        }
    }
    quote!(#errors #block)
}

fn takes_owner(path: &syn::Path) -> bool {
    ends_with_ident(path, "scheduled") || ends_with_ident(path, "async_task")
}

/// Whether `args` has `crate = ..`, as opposed to a path such as `crate::is_transient` in a value.
fn has_crate_option(args: &TokenStream) -> bool {
    let tokens: Vec<_> = args.clone().into_iter().collect();
    tokens.windows(2).any(|pair| {
        matches!(pair, [TokenTree::Ident(key), TokenTree::Punct(next)] if key == "crate" && next.as_char() == '=')
    })
}

struct OwnerPrefix {
    owner: Owner,
    root: Option<syn::Path>,
}

impl OwnerPrefix {
    fn add_to(&self, meta: &mut Meta) {
        let owner = &self.owner;
        match meta {
            Meta::Path(path) if takes_owner(path) => {
                let root = self.root.iter();
                *meta = syn::parse_quote!(#path(#owner #(crate = #root)*));
            }
            Meta::List(list) if takes_owner(&list.path) => {
                let args = &list.tokens;
                let root = self.root.iter().filter(|_| !has_crate_option(args));
                list.tokens = quote!(#owner #(crate = #root,)* #args);
            }
            Meta::List(list) if list.path.is_ident("cfg_attr") => {
                let parse = |input: syn::parse::ParseStream<'_>| {
                    // The condition is a `Meta`, or `true` or `false`.
                    let mut condition = TokenStream::new();
                    while !input.peek(Token![,]) {
                        condition.extend([input.parse::<TokenTree>()?]);
                    }
                    input.parse::<Token![,]>()?;
                    Ok((condition, Punctuated::<Meta, Token![,]>::parse_terminated(input)?))
                };
                if let Ok((condition, mut attrs)) = list.parse_args_with(parse) {
                    attrs.iter_mut().for_each(|attr| self.add_to(attr));
                    list.tokens = quote!(#condition, #attrs);
                }
            }
            _ => {}
        }
    }
}
