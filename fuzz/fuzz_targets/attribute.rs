//! For any arguments and parameters, every attribute expands to valid Rust, with its errors as
//! `compile_error!`. The input has the form `arguments;parameters`.
#![no_main]

// A proc-macro crate cannot be linked to, but none of its modules needs the compiler.
#[path = "../../async-macros/src"]
mod macros {
    pub(crate) mod async_task;
    pub(crate) mod emit;
    pub(crate) mod entry_point;
    pub(crate) mod errors;
    pub(crate) mod executor;
    pub(crate) mod function;
    pub(crate) mod jobs;
    pub(crate) mod options;
    pub(crate) mod owner;
    pub(crate) mod receiver_form;
    pub(crate) mod scheduled;
    pub(crate) mod test_case;
    pub(crate) mod types;
}

use macros::*;
use proc_macro2::TokenStream;
use quote::quote;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (args, parameters) = text.split_once(';').unwrap_or((text, "name: &str"));
    let (Ok(args), Ok(parameters)) = (args.parse(), parameters.parse::<TokenStream>()) else {
        return;
    };
    let function = quote! { fn f(#parameters) -> u8 { 1 } };
    // The compiler passes only items that it has parsed.
    if syn::parse2::<syn::ItemFn>(function.clone()).is_err() {
        return;
    }
    let expansions = [
        async_task::expand(&args, &function),
        async_task::expand(&args, &quote! { async #function }),
        scheduled::expand(&args, &function),
        jobs::expand(&args, &quote! { impl S { #[scheduled(#args)] #function } }),
        executor::expand(&args, &function),
        entry_point::expand(&args, &quote! { async fn main() {} }),
        test_case::expand(&args, &quote! { async #function }),
    ];
    for expansion in expansions {
        if let Err(error) = syn::parse2::<syn::File>(expansion.clone()) {
            panic!("{error} in {expansion}");
        }
    }
});
