//! Validates the options and the signature of an `#[async_task]`.

use syn::{FnArg, ReturnType, Signature, Type};

use super::borrows::{self, PassingMode};
use crate::errors::Errors;
use crate::function::Function;
use crate::options::Options;
use crate::types;

pub(super) fn check_options(options: &Options, function: &Function, errors: &mut Errors) {
    if function.body.is_some() {
        options.check_retry_options(errors);
        let keyed = ["max_concurrency", "rate_limit", "limit_group", "debounce"];
        options.check_requires_any(&["key"], &keyed, "max_concurrency = 1", errors);
        options.check_requires("max_debounce", "debounce", r#"debounce = "1s""#, errors);
    } else if let Some((_, key)) = options.iter_keys().find(|(name, _)| *name != "crate") {
        errors.add_at_span(
            key,
            "options have no effect on a declaration; write `#[async_task]` alone here, and set them on each implementation",
        );
    }
}

pub(super) fn check_signature(sig: &Signature, errors: &mut Errors) {
    if let Some(token) = sig.constness {
        errors.add_at_tokens(
            token,
            "a task runs on an executor, so it cannot be `const`; remove `const`",
        );
    }
    if let Some(abi) = &sig.abi {
        errors.add_at_tokens(
            abi,
            "a task cannot be `extern`; call it from a separate `extern` function",
        );
    }
    for input in &sig.inputs {
        if let FnArg::Typed(typed) = input {
            check_argument(&typed.ty, errors);
        }
    }
    if let ReturnType::Type(_, output) = &sig.output
        && let Some(borrow) = borrows::find_first_borrow(output)
    {
        errors.add_at_tokens(
            borrow,
            "a task's result outlives its arguments, so it cannot borrow; return an owned value",
        );
    }
}

fn check_argument(ty: &Type, errors: &mut Errors) {
    let PassingMode::Invalid(borrow) = PassingMode::from_type(ty) else {
        return;
    };
    let suggestion = match &borrow {
        borrows::Borrow::Reference(reference) => {
            let owned = borrows::suggest_owned_type(&reference.elem);
            if reference.mutability.is_some() {
                format!("take `{owned}` and return it, or share it as `Arc<Mutex<{owned}>>`")
            } else {
                let shared = types::format_type(types::strip_groups(&reference.elem));
                format!("take `{owned}`, or share it as `Arc<{shared}>`")
            }
        }
        borrows::Borrow::Lifetime(_) => "take an owned value, or write `'static`".to_owned(),
    };
    errors.add_at_tokens(
        borrow,
        format!("a task outlives its caller's stack frame, so it cannot borrow this; {suggestion}"),
    );
}
