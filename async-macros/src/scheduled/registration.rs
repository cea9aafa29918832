//! The entry that registers a job with the runtime.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use super::options::{JobOptions, TRIGGER_OPTIONS};
use super::parameters::Parameter;
use crate::emit::{self, Runtime, create_hygienic_span, generated};
use crate::function::Function;
use crate::options::Options;
use crate::owner::Owner;
use crate::receiver_form::ReceiverForm;

pub(super) fn build_registration(
    function: &Function,
    owner: Option<&Owner>,
    parameters: &[Parameter],
    options: &JobOptions,
) -> TokenStream {
    let job = &options.job;
    let runtime = Runtime::from_options(job);
    // An `#[async_task]` that expands later turns this into a `fn` that returns a handle.
    let is_async = function.is_async() && !function.has_attribute("async_task");

    let site = runtime.emit_site(function);
    let name = job.get_text("name").map_or_else(|| function.name(), syn::LitStr::value);
    let kind = runtime.emit_kind(is_async);
    let triggers =
        options.triggers.iter().map(|trigger| emit::build_text_fields(trigger, &TRIGGER_OPTIONS));
    let policy = runtime.emit_policy(job);
    let text_fields = emit::build_text_fields(
        job,
        &["executor", "overlap", "missed", "jitter", "calendar", "min_hold"],
    );
    let (cluster, rerun) = (job.is_enabled("cluster"), job.is_enabled("rerun"));
    let bind = build_bind_closure(function, owner, parameters, is_async, job, &runtime);
    generated! {
        #runtime::inventory::submit!(
            #runtime::JobSpec {
                site: #site,
                name: #name,
                kind: #kind,
                triggers: &[#(#runtime::TriggerSpec { #triggers }),*],
                policy: #policy,
                #text_fields
                cluster: #cluster,
                rerun: #rerun,
                bind: #bind,
            }
        );
    }
}

/// Builds a closure that resolves the job's state at start-up, and returns the body of each run.
fn build_bind_closure(
    function: &Function,
    owner: Option<&Owner>,
    parameters: &[Parameter],
    is_async: bool,
    options: &Options,
    runtime: &Runtime,
) -> TokenStream {
    let root = runtime.root();
    let [mut lookups, mut checks, mut bindings, mut arguments] = [const { Vec::new() }; 4];
    for (index, Parameter { cfg, span, receiver_form, ty }) in parameters.iter().enumerate() {
        let variable = format_ident!("param{index}", span = create_hygienic_span(*span));
        let argument = match receiver_form {
            None => quote!(#variable),
            Some(ReceiverForm::Reference) => quote!(&*#variable),
            Some(ReceiverForm::Arc) => quote!(#root::State::into_inner(#variable)),
            Some(ReceiverForm::ArcReference) => quote!(&#root::State::into_inner(#variable)),
        };
        let ty = if receiver_form.is_some() { quote!(#root::State<#ty>) } else { quote!(#ty) };
        let private = runtime.relocate(*span);
        lookups.push(
            generated!(at *span => #cfg let #variable = #private::create_supplier::<#ty>(binder);),
        );
        checks.push(generated!(#cfg let #variable = #variable?;));
        bindings.push(generated!(#cfg let #variable = #variable(&run);));
        arguments.push(quote!(#cfg #argument));
    }

    let (qualifier, name) = (owner.map(Owner::qualifier), &function.sig.ident);
    let mut call = generated!(#qualifier #name(#(#arguments),*));
    let value = if is_async { generated!(#call.await) } else { call.clone() };
    if let Some(classified) = runtime.emit_retry_if(options, &value) {
        call = if is_async { generated!(async move #classified) } else { classified };
    } else if is_async && function.sig.receiver().is_some() {
        // The future must own the state that `&self` borrows.
        call = generated!(async move { #call.await });
    }
    let span = function.output_span();
    let (probe, constructor) = if is_async {
        ("job_awaited_from", generated!(at span => from_async))
    } else {
        ("job_returned_by", generated!(at span => from_blocking))
    };
    let classifier = runtime.emit_classifier(probe);
    let private = runtime.relocate(span);
    let job_body = generated!(at span => #private::JobBody::#constructor(body, classifier));
    // All lookups precede the first `?`, so that all missing state is reported together.
    generated! {
        |binder| {
            #(#lookups)*
            #(#checks)*
            let body = move |run: #root::Run| { #(#bindings)* #call };
            #classifier
            ::core::option::Option::Some(#job_body)
        }
    }
}
