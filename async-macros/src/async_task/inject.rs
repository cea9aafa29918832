//! What the runtime supplies to a body: its `#[inject]` parameters, and a borrowed `self`.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};
use syn::spanned::Spanned;
use syn::{FnArg, PatType, ReturnType, Type};

use super::arguments::Arguments;
use super::receiver::ReceiverMode;
use super::rename::rename_keyword;
use crate::emit::{Runtime, create_hygienic_span, generated};
use crate::errors::Errors;
use crate::function::{Function, collect_cfg_attributes, is_inject_attribute};
use crate::owner::Owner;
use crate::receiver_form::ReceiverForm;
use crate::types;

pub(super) struct Injections<'a> {
    parameters: Vec<PatType>,
    receiver: ReceiverMode,
    owner: Option<&'a Owner>,
}

impl<'a> Injections<'a> {
    /// Removes the `#[inject]` parameters from `function`.
    pub(super) fn take_from(
        function: &mut Function,
        owner: Option<&'a Owner>,
        receiver: ReceiverMode,
        errors: &mut Errors,
    ) -> Self {
        let mut parameters = Vec::new();
        for input in std::mem::take(&mut function.sig.inputs) {
            match input {
                FnArg::Typed(mut typed) if typed.attrs.iter().any(is_inject_attribute) => {
                    typed.attrs.retain(|attr| !is_inject_attribute(attr));
                    owner.inspect(|owner| owner.resolve_self(&mut typed.ty));
                    check_type(&typed.ty, function, errors);
                    parameters.push(typed);
                }
                input => function.sig.inputs.push(input),
            }
        }
        Self { parameters, receiver, owner }
    }

    /// The `Self` type, if the body runs on the runtime's state.
    pub(super) fn get_state_type(&self) -> Option<&'a Type> {
        match (self.receiver, self.owner?) {
            (ReceiverMode::State(_), Owner::Impl { ty, .. }) => Some(ty),
            _ => None,
        }
    }

    /// Removes `Self` from a function whose body moves into a static, and returns the alias that
    /// the body then uses.
    pub(super) fn resolve_self(&self, function: &mut Function) -> Option<TokenStream> {
        let owner @ Owner::Impl { ty, .. } = self.owner? else { return None };
        for input in &mut function.sig.inputs {
            if let FnArg::Typed(typed) = input {
                owner.resolve_self(&mut typed.ty);
            }
        }
        if let ReturnType::Type(_, output) = &mut function.sig.output {
            owner.resolve_self(output);
        }
        let body = function.body.as_mut()?;
        body.statements = rename_keyword(body.statements.clone(), "Self", "__SpringtideSelf");
        Some(generated!(#[allow(dead_code)] type __SpringtideSelf = #ty;))
    }

    /// Returns the statements of the caller and of the task, and renames `self` in the body.
    pub(super) fn build_statements(&self, function: &mut Function, runtime: &Runtime) -> Arguments {
        let (mut pack, mut unpack) = (TokenStream::new(), TokenStream::new());
        let mut declare_injector = |index, cfg: &TokenStream, ty: &Type| {
            let (name, private) = (create_injector_name(index), runtime.relocate(ty.span()));
            pack.extend(generated!(at ty.span() =>
                #cfg const #name: #private::Injector<#ty> = #private::create_injector::<#ty>();
            ));
            generated!((#name.create)())
        };
        for (index, PatType { attrs, pat, ty, .. }) in self.parameters.iter().enumerate() {
            let value = declare_injector(index, &collect_cfg_attributes(attrs), ty);
            unpack.extend(generated!(#(#attrs)* let #pat = #value;));
        }
        let root = runtime.root();
        let state = self.get_state_type().map(|ty| {
            let ty = syn::parse_quote!(#root::State<#ty>);
            declare_injector(self.parameters.len(), &TokenStream::new(), &ty)
        });

        let Some(this) = function.sig.receiver().map(|receiver| receiver.self_token) else {
            return Arguments { pack, unpack };
        };
        let value = match self.receiver {
            ReceiverMode::Moved => {
                unpack.extend(generated!(let _ = &#this;));
                return Arguments { pack, unpack };
            }
            ReceiverMode::Cloned => {
                pack.extend(generated!(let __receiver = ::std::sync::Arc::clone(#this);));
                unpack.extend(generated!(let __receiver = __receiver;));
                generated!(&__receiver)
            }
            ReceiverMode::State(form) => {
                unpack.extend(generated!(let __receiver = #root::State::into_inner(#state);));
                match form {
                    ReceiverForm::Reference => generated!(&*__receiver),
                    ReceiverForm::Arc => generated!(__receiver),
                    ReceiverForm::ArcReference => generated!(&__receiver),
                }
            }
        };
        let variable = Ident::new("self_", this.span);
        unpack.extend(generated!(#[allow(unused_variables)] let #variable = #value;));
        if let Some(body) = &mut function.body {
            body.statements = rename_keyword(body.statements.clone(), "self", "self_");
        }
        Arguments { pack, unpack }
    }

    /// An `Option` of the function that finds missing state at start-up.
    pub(super) fn build_check(&self) -> TokenStream {
        let cfgs = self.parameters.iter().map(|typed| collect_cfg_attributes(&typed.attrs));
        let cfgs: Vec<_> = cfgs.chain(self.get_state_type().map(|_| TokenStream::new())).collect();
        if cfgs.is_empty() {
            return quote!(::core::option::Option::None);
        }
        let names = (0..cfgs.len()).map(create_injector_name);
        generated!(::core::option::Option::Some(|_binder| { #(#cfgs (#names.check)(_binder);)* }))
    }

    /// Binds the parameters in a body that is only type-checked.
    pub(super) fn build_placeholders(&self) -> TokenStream {
        let bind = |PatType { attrs, pat, ty, .. }: &PatType| {
            let ty = types::erase_impl_traits(ty);
            generated!(#(#attrs)* let #pat: #ty = ::core::option::Option::None.unwrap();)
        };
        self.parameters.iter().map(bind).collect()
    }
}

fn create_injector_name(index: usize) -> Ident {
    format_ident!("__SPRINGTIDE_INJECTOR_{index}", span = create_hygienic_span(Span::call_site()))
}

fn check_type(ty: &Type, function: &Function, errors: &mut Errors) {
    let is_generic = |ident: &Ident| {
        ident == "impl" || function.sig.generics.type_params().any(|param| param.ident == *ident)
    };
    if let Type::Reference(_) = types::strip_groups(ty) {
        errors.add_at_tokens(
            ty,
            "`#[inject]` takes `State<T>` or `CallContext`, not a reference; write one of those",
        );
    } else if types::contains_ident(ty, &is_generic) {
        errors.add_at_tokens(ty, "injected state is checked at start-up, so its type cannot be generic; use a concrete type");
    } else if types::contains_ident(ty, &|ident| ident == "Self") && function.body.is_some() {
        errors.add_at_tokens(ty, "injected state is checked outside its `impl`, so it cannot use `Self`; write the type's name");
    }
}
