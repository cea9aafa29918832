//! The function that an attribute annotates.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{AttrStyle, Attribute, ReturnType, Safety, Signature, Token, Type, Visibility};

use crate::errors::Errors;

/// A free, associated or trait function.
#[derive(Clone)]
pub(crate) struct Function {
    pub(crate) attrs: Vec<Attribute>,
    pub(crate) vis: Visibility,
    pub(crate) sig: Signature,
    /// `None` for a declaration in a trait.
    pub(crate) body: Option<Body>,
}

/// The statements stay unparsed, which is faster and lets editors complete unfinished code.
#[derive(Clone)]
pub(crate) struct Body {
    pub(crate) braces: syn::token::Brace,
    pub(crate) statements: TokenStream,
}

impl Function {
    /// Parses the item that `#[attribute]` annotates, and reports an error unless it is a function.
    pub(crate) fn parse_item(
        attribute: &str,
        item: TokenStream,
        errors: &mut Errors,
    ) -> Option<Self> {
        let function = syn::parse2(item).ok();
        if function.is_none() {
            errors.add_at_span(
                Span::call_site(),
                format!("`#[{attribute}]` applies only to functions; move it to a function"),
            );
        }
        function
    }

    /// The function's name without `r#`.
    pub(crate) fn name(&self) -> String {
        self.sig.ident.unraw().to_string()
    }

    pub(crate) fn is_async(&self) -> bool {
        self.sig.asyncness.is_some()
    }

    pub(crate) fn has_attribute(&self, name: &str) -> bool {
        self.attrs.iter().any(|attr| ends_with_ident(attr.path(), name))
    }

    pub(crate) fn output(&self) -> Type {
        match &self.sig.output {
            ReturnType::Default => syn::parse_quote!(()),
            ReturnType::Type(_, output) => (**output).clone(),
        }
    }

    /// The span for diagnostics about the return type.
    pub(crate) fn output_span(&self) -> Span {
        match &self.sig.output {
            ReturnType::Default => self.sig.ident.span(),
            ReturnType::Type(_, output) => syn::spanned::Spanned::span(output),
        }
    }

    /// Reports anything that prevents Springtide from calling the function. `role` describes the
    /// function in messages.
    pub(crate) fn check_callable(&self, role: &str, errors: &mut Errors) {
        if !self.sig.generics.params.is_empty() {
            errors.add_at_tokens(
                &self.sig.generics,
                format!("{role} cannot be generic, because its type parameters cannot be inferred; use concrete types"),
            );
        }
        if let Safety::Unsafe(token) = self.sig.safety {
            errors.add_at_tokens(
                token,
                format!("{role} cannot be `unsafe`; use an `unsafe` block in its body"),
            );
        }
        if self.body.is_none() {
            errors.add_at_tokens(
                &self.sig.ident,
                format!("{role} needs a body; move the attribute to the implementation"),
            );
        }
    }

    /// Reports and removes a second attribute that would run the function, such as `#[tokio::main]`.
    pub(crate) fn remove_conflicting_attribute(&mut self, name: &str, errors: &mut Errors) {
        for conflicting in self.attrs.extract_if(.., |attr| ends_with_ident(attr.path(), name)) {
            errors.add_at_tokens(
                conflicting,
                format!(
                    "`#[springtide::{name}]` already runs this function; remove this attribute"
                ),
            );
        }
    }

    /// Nests the function in a plain `fn` of the same name, so that the compiler reports no second
    /// error for an invalid signature, and editors still analyse the body.
    pub(crate) fn nest_in_stub(&mut self) {
        let (name, original) = (self.sig.ident.clone(), self.to_token_stream());
        self.sig = syn::parse_quote!(fn #name());
        self.set_statements(original);
    }

    /// Replaces the statements of the body.
    pub(crate) fn set_statements(&mut self, statements: TokenStream) {
        if let Some(body) = &mut self.body {
            body.statements = statements;
        }
    }
}

/// Whether `path` is `name` or ends in `::name`. A macro cannot resolve imports.
pub(crate) fn ends_with_ident(path: &syn::Path, name: &str) -> bool {
    path.segments.last().is_some_and(|last| last.ident == name)
}

pub(crate) fn is_inject_attribute(attr: &Attribute) -> bool {
    attr.path().is_ident("inject")
}

/// The `#[cfg]`s among `attrs`, which every statement generated for a parameter must repeat.
pub(crate) fn collect_cfg_attributes(attrs: &[Attribute]) -> TokenStream {
    let cfg_attributes = attrs.iter().filter(|attr| attr.path().is_ident("cfg"));
    quote!(#(#cfg_attributes)*)
}

impl Parse for Function {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let mut attrs = input.call(Attribute::parse_outer)?;
        let vis = input.parse()?;
        let sig = input.parse()?;
        let body = if input.parse::<Option<Token![;]>>()?.is_some() {
            None
        } else {
            let content;
            let braces = syn::braced!(content in input);
            // The statements move into a nested block, where `#![..]` is not allowed.
            for mut attr in content.call(Attribute::parse_inner)? {
                attr.style = AttrStyle::Outer;
                attrs.push(attr);
            }
            let statements = content.parse()?;
            Some(Body { braces, statements })
        };
        Ok(Self { attrs, vis, sig, body })
    }
}

impl ToTokens for Function {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let Self { attrs, vis, sig, body } = self;
        tokens.extend(quote!(#(#attrs)* #vis #sig));
        match body {
            Some(body) => body.braces.surround(tokens, |inside| body.statements.to_tokens(inside)),
            None => tokens.extend(quote!(;)),
        }
    }
}
