//! The prefix that `#[jobs]` inserts before the arguments of each `#[scheduled]` and `#[async_task]`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::parse::{ParseStream, Parser};
use syn::visit_mut::{self, VisitMut};
use syn::{Path, Token, Type};

/// The `impl` block that a method is in. As tokens, `impl Type;` or `impl Type as Trait;`.
pub(crate) enum Owner {
    Impl {
        ty: Box<Type>,
        of_trait: Option<Path>,
    },
    /// A block whose jobs cannot be registered, which `#[jobs]` has reported: `impl;`.
    Invalid,
}

impl Owner {
    /// Separates the prefix, if there is one, from the user's arguments.
    pub(crate) fn split_from(args: TokenStream) -> (Option<Self>, TokenStream) {
        let parser = |input: ParseStream<'_>| {
            input.parse::<Token![impl]>()?;
            let owner = if input.peek(Token![;]) {
                Self::Invalid
            } else {
                let ty = input.parse()?;
                let keyword = input.parse::<Option<Token![as]>>()?;
                Self::Impl { ty, of_trait: keyword.map(|_| input.parse()).transpose()? }
            };
            input.parse::<Token![;]>()?;
            Ok((Some(owner), input.parse()?))
        };
        parser.parse2(args.clone()).unwrap_or((None, args))
    }

    /// `<Type>::` or `<Type as Trait>::`.
    pub(crate) fn qualifier(&self) -> TokenStream {
        match self {
            Self::Impl { ty, of_trait: None } => quote!(<#ty>::),
            Self::Impl { ty, of_trait: Some(path) } => quote!(<#ty as #path>::),
            Self::Invalid => TokenStream::new(),
        }
    }

    /// Replaces each `Self` in `ty` with the concrete type, because a registration cannot name
    /// `Self`.
    pub(crate) fn resolve_self(&self, ty: &mut Type) {
        ResolveSelf(self).visit_type_mut(ty);
    }
}

struct ResolveSelf<'a>(&'a Owner);

impl VisitMut for ResolveSelf<'_> {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        visit_mut::visit_type_mut(self, ty);
        let (Type::Path(written), Owner::Impl { ty: owner, .. }) = (&*ty, self.0) else {
            return;
        };
        let mut segments = written.path.segments.iter();
        if written.path.is_ident("Self") {
            *ty = (**owner).clone();
        } else if segments.next().is_some_and(|first| first.ident == "Self") {
            let qualifier = self.0.qualifier();
            *ty = syn::parse_quote!(#qualifier #(#segments)::*);
        }
    }
}

impl ToTokens for Owner {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend(match self {
            Self::Impl { ty, of_trait: None } => quote!(impl #ty;),
            Self::Impl { ty, of_trait: Some(path) } => quote!(impl #ty as #path;),
            Self::Invalid => quote!(impl;),
        });
    }
}
