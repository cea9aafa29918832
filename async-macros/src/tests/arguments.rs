//! Parsing of attribute arguments.

use proc_macro2::TokenStream;
use quote::quote;

use super::ATTRIBUTES;

fn expand_scheduled(args: &str) -> String {
    crate::scheduled::expand(
        &args.parse().unwrap(),
        &quote!(
            fn job() {}
        ),
    )
    .to_string()
}

fn count_errors(expansion: &str) -> usize {
    expansion.matches("compile_error").count()
}

#[test]
fn equivalent_options_expand_identically() {
    let plain = expand_scheduled(r#"fixed_rate = "5000", retry = "3", cluster"#);
    assert_eq!(count_errors(&plain), 0);
    for args in [
        "fixed_rate = 5000, retry = 3, cluster,",
        "cluster = true, retry = 3, fixed_rate = 5_000, rerun = false",
        r#"fixed_rate = 5000, retry = 3, cluster, crate = "::springtide""#,
    ] {
        assert_eq!(expand_scheduled(args), plain, "{args}");
    }
}

#[test]
fn reports_each_error_once_in_any_combination() {
    const VALID_AND_INVALID: [(&str, &[&str]); 6] = [
        (
            r#"cron = "0 0 2 * * *""#,
            &[
                r#"cron = "0 0 25 * * *""#,
                r#"corn = "0 0 2 * * *""#,
                "cron",
                "cron = DAILY",
                r#""@daily""#,
            ],
        ),
        (r#"zone = "UTC""#, &[r#"zone = "Europe/Berln""#, r#"timeZone = "UTC""#, "zone ="]),
        (
            "retry = 3",
            &["retry = -1", "retry = 1.5", r#"retry = "often""#, "retries = 3", "retry(3)"],
        ),
        (
            r#"timeout = "5s""#,
            &["timeout = 5s", "timeout = 0", "timeout = 60 * 1000", r#"timeout = "${open""#],
        ),
        (r#"overlap = "queue""#, &["overlap = queue", r#"overlap = "stack""#, "overlap: 1"]),
        ("cluster", &[r#"cluster = "yes""#, "clustr", "Cluster"]),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let mut expected_error_count = 0;
        let mut options = VALID_AND_INVALID.map(|(valid, invalid)| {
            if random.bool() {
                return valid;
            }
            expected_error_count += 1;
            invalid[random.usize(..invalid.len())]
        });
        random.shuffle(&mut options);
        let args = options.join(", ");
        assert_eq!(count_errors(&expand_scheduled(&args)), expected_error_count, "{args}");
    }
}

#[test]
fn arbitrary_arguments_expand_to_valid_syntax_containing_function() {
    let tokens: Vec<&str> =
        r#"cron zone retry name jobs start runtime crate web value fixedRate impl as
        Self r#type = = = , , , ; :: < | - ! 0 5 5s 1.5 'a 'c' true "" "-" "5s" "@daily" "${a}" "${"
        "é" b"x" [] ["a",1] () (a,b) {}"#
            .split_whitespace()
            .collect();
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..2000 {
        let selected: Vec<_> =
            (0..random.usize(..9)).map(|_| tokens[random.usize(..tokens.len())]).collect();
        let text = selected.join(" ");
        let args: TokenStream = text.parse().unwrap();
        for (name, expand) in ATTRIBUTES {
            let expansion = expand(
                &args,
                &quote!(
                    async fn kept() {}
                ),
            );
            let file = syn::parse2::<syn::File>(expansion)
                .unwrap_or_else(|error| panic!("{name}({text}): {error}"));
            let is_kept =
                |item: &syn::Item| matches!(item, syn::Item::Fn(f) if f.sig.ident == "kept");
            assert!(file.items.iter().any(is_kept), "{name}({text})");
        }
    }
}

#[test]
fn jobs_passes_its_crate_option_unless_a_method_has_its_own() {
    let count_crate_options = |args: TokenStream| {
        let item = quote!(impl S { #[scheduled(#args)] fn f() {} });
        crate::jobs::expand(&quote!(crate = renamed), &item).to_string().matches("crate =").count()
    };
    assert_eq!(count_crate_options(quote!(retry_if = crate::is_transient)), 1);
    assert_eq!(count_crate_options(quote!(retry = 1, crate = other)), 1);
}
