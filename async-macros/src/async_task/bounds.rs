//! Adds the bounds that a generic function needs in order to run on another thread.

use proc_macro2::Ident;
use quote::{ToTokens, quote};
use syn::punctuated::Punctuated;
use syn::visit_mut::{self, VisitMut};
use syn::{
    FnArg, Receiver, ReceiverKind, ReturnType, Signature, Token, Type, TypeParamBound,
    WherePredicate,
};

use super::borrows::{self, PassingMode};
use crate::emit::generated;
use crate::types;

type Bounds = Punctuated<TypeParamBound, Token![+]>;

/// The bounds that a type requires in addition to `Send + 'static`.
#[derive(Clone, Copy, Default)]
struct ExtraBounds {
    sync: bool,
    clone: bool,
}

impl ExtraBounds {
    /// Adds to `bounds` those that the user has not written.
    fn add_to(self, bounds: &mut Bounds) {
        let candidates = [
            (true, "Send", quote!(::core::marker::Send)),
            (self.sync, "Sync", quote!(::core::marker::Sync)),
            (self.clone, "Clone", quote!(::core::clone::Clone)),
            (true, "static", quote!('static)),
        ];
        for (is_required, name, bound) in candidates {
            let is_present = bounds.iter().any(|bound| match bound {
                TypeParamBound::Trait(bound) => crate::function::ends_with_ident(&bound.path, name),
                TypeParamBound::Lifetime(lifetime) => lifetime.ident == name,
                _ => false,
            });
            if is_required && !is_present {
                bounds.push(syn::parse_quote!(#bound));
            }
        }
    }
}

/// Adds bounds to the function's type parameters, each `impl Trait` and `Self`. If `is_retried`,
/// the arguments must be `Clone`, because each attempt receives a clone.
pub(super) fn add_bounds(sig: &mut Signature, is_retried: bool) {
    let parameters: Vec<Ident> =
        sig.generics.type_params().map(|param| param.ident.clone()).collect();
    let mut generic_types = Vec::new();
    let mut require = |ty: &mut Type, extra_bounds: ExtraBounds, element: Option<Type>| {
        OpaqueTypes(extra_bounds).visit_type_mut(ty);
        let ty = element.unwrap_or_else(|| ty.clone());
        if types::contains_ident(&ty, &|ident| parameters.contains(ident))
            && !types::contains_ident(&ty, &|ident| ident == "impl")
        {
            generic_types.push((ty, extra_bounds));
        }
    };

    for input in &mut sig.inputs {
        let FnArg::Typed(typed) = input else { continue };
        match PassingMode::from_type(&typed.ty) {
            PassingMode::Copied { referent } | PassingMode::CopiedIfSome { referent } => {
                let element = borrows::get_element_type(referent).cloned();
                let extra_bounds = ExtraBounds { sync: sig.asyncness.is_some(), clone: true };
                require(&mut typed.ty, extra_bounds, element);
            }
            _ => require(&mut typed.ty, ExtraBounds { sync: false, clone: is_retried }, None),
        }
    }
    if let ReturnType::Type(_, output) = &mut sig.output {
        require(output, ExtraBounds::default(), None);
    }

    for parameter in parameters {
        add_type_bounds(sig, &syn::parse_quote!(#parameter), ExtraBounds::default());
    }
    for (ty, extra_bounds) in generic_types {
        add_type_bounds(sig, &ty, extra_bounds);
    }
    if let Some(predicate) =
        sig.receiver().map(|receiver| build_self_predicate(receiver, is_retried))
    {
        sig.generics.make_where_clause().predicates.push(predicate);
    }
}

/// Adds the bounds next to the type's existing bounds, as `clippy::multiple_bound_locations`
/// requires.
fn add_type_bounds(sig: &mut Signature, ty: &Type, extra_bounds: ExtraBounds) {
    let text = ty.to_token_stream().to_string();
    if let Some(parameter) =
        sig.generics.type_params_mut().find(|param| param.ident == text && !param.bounds.is_empty())
    {
        return extra_bounds.add_to(&mut parameter.bounds);
    }
    let predicates = &mut sig.generics.make_where_clause().predicates;
    for predicate in predicates.iter_mut() {
        if let WherePredicate::Type(predicate) = predicate
            && predicate.bounded_ty.to_token_stream().to_string() == text
        {
            return extra_bounds.add_to(&mut predicate.bounds);
        }
    }
    let mut bounds = Bounds::new();
    extra_bounds.add_to(&mut bounds);
    predicates.push(syn::parse_quote!(#ty: #bounds));
}

/// The bound is on `Self`, as one on `Arc<Self>` would rule out `dyn Trait`.
fn build_self_predicate(receiver: &Receiver, is_retried: bool) -> WherePredicate {
    let shared = match &receiver.kind {
        ReceiverKind::Reference(_, _, mutable) => mutable.is_none(),
        ReceiverKind::Typed(_, ty) => types::contains_ident(ty, &|ident| ident == "Arc"),
        _ => false,
    };
    let span = receiver.self_token.span;
    let extra_bound = match (shared, is_retried) {
        (true, _) => Some(generated!(at span => + ::core::marker::Sync)),
        (false, true) => Some(generated!(at span => + ::core::clone::Clone)),
        (false, false) => None,
    };
    let predicate = generated!(at span => Self: ::core::marker::Send #extra_bound + 'static);
    syn::parse_quote!(#predicate)
}

/// Adds bounds to each `impl Trait` in a type.
struct OpaqueTypes(ExtraBounds);

impl VisitMut for OpaqueTypes {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        let shared = ExtraBounds { sync: true, clone: false };
        match ty {
            Type::ImplTrait(opaque) => self.0.add_to(&mut opaque.bounds),
            Type::Reference(reference) if matches!(*reference.elem, Type::ImplTrait(_)) => {
                // `&impl A + B` does not parse.
                let referent = &reference.elem;
                *reference.elem = syn::parse_quote!((#referent));
                Self(shared).visit_type_mut(&mut reference.elem);
            }
            _ if types::get_type_argument("Arc", ty).is_some() => {
                visit_mut::visit_type_mut(&mut Self(shared), ty);
            }
            _ => visit_mut::visit_type_mut(self, ty),
        }
    }
}
