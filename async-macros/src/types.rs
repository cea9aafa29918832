//! Syntactic inspection of types.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::ToTokens;
use syn::visit_mut::{self, VisitMut};
use syn::{GenericArgument, PathArguments, Type};

/// Strips parentheses, and the invisible groups around a `$ty` of `macro_rules!`.
pub(crate) fn strip_groups(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => strip_groups(&group.elem),
        Type::Paren(paren) => strip_groups(&paren.elem),
        _ => ty,
    }
}

/// The `T` of a type written `wrapper<T>`.
pub(crate) fn get_type_argument<'a>(wrapper: &str, ty: &'a Type) -> Option<&'a Type> {
    let Type::Path(path) = strip_groups(ty) else {
        return None;
    };
    let last = path.path.segments.last().filter(|last| last.ident == wrapper)?;
    let PathArguments::AngleBracketed(arguments) = &last.arguments else {
        return None;
    };
    match arguments.args.first()? {
        GenericArgument::Type(inner) => Some(strip_groups(inner)),
        _ => None,
    }
}

/// The type with `_` for each `impl Trait`, so that it can annotate a variable.
pub(crate) fn erase_impl_traits(ty: &Type) -> Type {
    struct ImplTraitEraser;
    impl VisitMut for ImplTraitEraser {
        fn visit_type_mut(&mut self, ty: &mut Type) {
            match ty {
                Type::ImplTrait(_) => *ty = syn::parse_quote!(_),
                _ => visit_mut::visit_type_mut(self, ty),
            }
        }
    }
    let mut ty = ty.clone();
    ImplTraitEraser.visit_type_mut(&mut ty);
    ty
}

/// Whether any identifier in `tokens` satisfies `predicate`.
pub(crate) fn contains_ident(tokens: impl ToTokens, predicate: &dyn Fn(&Ident) -> bool) -> bool {
    fn search_tokens(tokens: TokenStream, predicate: &dyn Fn(&Ident) -> bool) -> bool {
        tokens.into_iter().any(|token| match token {
            TokenTree::Ident(ident) => predicate(&ident),
            TokenTree::Group(group) => search_tokens(group.stream(), predicate),
            _ => false,
        })
    }
    search_tokens(tokens.into_token_stream(), predicate)
}

/// Formats the type with conventional spacing, for an error message.
pub(crate) fn format_type(ty: &Type) -> String {
    const SPACING: [(&str, &str); 8] = [
        (" <", "<"),
        ("< ", "<"),
        (" >", ">"),
        (" ::", "::"),
        (":: ", "::"),
        (" ,", ","),
        (" ;", ";"),
        ("& ", "&"),
    ];
    let text = ty.to_token_stream().to_string();
    SPACING.iter().fold(text, |text, (spaced, compact)| text.replace(spaced, compact))
}
