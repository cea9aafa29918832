//! Finds borrows in a type, and decides which of them can be copied into the task.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::visit::{self, Visit};
use syn::{Lifetime, Type, TypeReference};

use crate::types::{self, get_type_argument, strip_groups};

/// Types that are borrowed only to avoid an allocation, each with its owned counterpart.
const PLAIN_DATA: [(&str, &str); 4] =
    [("str", "String"), ("Path", "PathBuf"), ("OsStr", "OsString"), ("CStr", "CString")];

/// How an argument is passed to the task.
pub(super) enum PassingMode<'a> {
    Moved,
    /// `&referent`: the task owns a copy, and the body borrows that.
    Copied {
        referent: &'a Type,
    },
    /// `Option<&referent>`, likewise.
    CopiedIfSome {
        referent: &'a Type,
    },
    Invalid(Borrow<'a>),
}

pub(super) enum Borrow<'a> {
    Reference(&'a TypeReference),
    Lifetime(&'a Lifetime),
}

impl<'a> PassingMode<'a> {
    pub(super) fn from_type(ty: &'a Type) -> Self {
        let Some(borrow) = find_first_borrow(ty) else {
            return Self::Moved;
        };
        let optional = get_type_argument("Option", ty);
        match optional.unwrap_or(strip_groups(ty)) {
            Type::Reference(reference)
                if reference.mutability.is_none() && is_plain_data(&reference.elem) =>
            {
                let referent = &*reference.elem;
                match find_first_borrow(referent) {
                    Some(inner) => Self::Invalid(inner),
                    None if optional.is_some() => Self::CopiedIfSome { referent },
                    None => Self::Copied { referent },
                }
            }
            _ => Self::Invalid(borrow),
        }
    }
}

/// The `T` of `[T]`, `[T; N]` or `Vec<T>`.
pub(super) fn get_element_type(ty: &Type) -> Option<&Type> {
    match strip_groups(ty) {
        Type::Slice(slice) => Some(&slice.elem),
        Type::Array(array) => Some(&array.elem),
        other => get_type_argument("Vec", other),
    }
}

fn is_plain_data(ty: &Type) -> bool {
    match get_element_type(ty) {
        // A write through a cell would go to the copy and be lost.
        Some(element) => {
            !types::contains_ident(element, &|ident| ident.to_string().ends_with("Cell"))
        }
        None => get_owned_counterpart(ty).is_some(),
    }
}

fn get_owned_counterpart(ty: &Type) -> Option<&'static str> {
    let Type::Path(path) = strip_groups(ty) else {
        return None;
    };
    let last = path.path.segments.last().filter(|last| last.arguments.is_none())?;
    let pair =
        PLAIN_DATA.iter().find(|(borrowed, owned)| last.ident == borrowed || last.ident == owned);
    pair.map(|(_, owned)| *owned)
}

/// Returns the owned type to suggest instead of `&referent`.
pub(super) fn suggest_owned_type(referent: &Type) -> String {
    match strip_groups(referent) {
        Type::Slice(slice) => format!("Vec<{}>", types::format_type(&slice.elem)),
        object @ Type::TraitObject(_) => format!("Box<{}>", types::format_type(object)),
        other => {
            get_owned_counterpart(other).map_or_else(|| types::format_type(other), str::to_owned)
        }
    }
}

pub(super) fn is_static(lifetime: Option<&Lifetime>) -> bool {
    lifetime.is_some_and(|lifetime| lifetime.ident == "static")
}

/// Returns the first non-`'static` reference or lifetime in `ty`.
pub(super) fn find_first_borrow(ty: &Type) -> Option<Borrow<'_>> {
    let mut finder = BorrowFinder(None);
    finder.visit_type(ty);
    finder.0
}

struct BorrowFinder<'a>(Option<Borrow<'a>>);

impl<'a> Visit<'a> for BorrowFinder<'a> {
    fn visit_type_reference(&mut self, reference: &'a TypeReference) {
        if !is_static(reference.lifetime.as_ref()) {
            self.0.get_or_insert(Borrow::Reference(reference));
        }
        self.visit_type(&reference.elem);
    }

    fn visit_lifetime(&mut self, lifetime: &'a Lifetime) {
        if !is_static(Some(lifetime)) {
            self.0.get_or_insert(Borrow::Lifetime(lifetime));
        }
    }

    // Borrows in `for<'a> Trait<'a>`, `Fn(&str)`, `fn(&str)` and array length expressions are not
    // stored in the value, so they are skipped.
    fn visit_trait_bound(&mut self, bound: &'a syn::TraitBound) {
        if bound.lifetimes.is_none() {
            visit::visit_trait_bound(self, bound);
        }
    }

    fn visit_parenthesized_generic_arguments(&mut self, _: &'a syn::ParenthesizedGenericArguments) {
    }

    fn visit_type_fn_ptr(&mut self, _: &'a syn::TypeFnPtr) {}

    fn visit_expr(&mut self, _: &'a syn::Expr) {}
}

impl ToTokens for Borrow<'_> {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        match self {
            Self::Reference(reference) => reference.to_tokens(tokens),
            Self::Lifetime(lifetime) => lifetime.to_tokens(tokens),
        }
    }
}
