//! What each attribute emits. The files in `snapshots/` show the input and then the output; run
//! with `INSTA_UPDATE=always` to rewrite them.

use proc_macro2::TokenStream;

/// Formats code, including the contents of `inventory::submit!`.
fn format_tokens(tokens: &TokenStream) -> String {
    // The formatter skips unknown macros, so `submit!` is temporarily renamed to `dbg!`.
    let submit = "::springtide::__private::inventory::submit!";
    let spaced = submit.parse::<TokenStream>().unwrap().to_string();
    let file = syn::parse_file(&tokens.to_string().replace(&spaced, "dbg!")).unwrap();
    prettyplease::unparse(&file).replace("dbg!", submit)
}

macro_rules! snapshots {
    ($($name:ident { $($item:tt)* })*) => {$(
        #[test]
        fn $name() {
            let input: TokenStream = stringify!($($item)*).parse().unwrap();
            let output = super::expand(input.clone());
            let text = format!("{}\n// expands to\n\n{}", format_tokens(&input), format_tokens(&output));
            insta::with_settings!({ omit_expression => true, prepend_module_to_snapshot => false }, {
                insta::assert_snapshot!(stringify!($name), text);
            });
        }
    )*};
}

snapshots! {
    task_blocking {
        #[async_task("reports")]
        pub fn render(name: &str, pages: u32) -> Vec<u8> { draw(name, pages) }
    }
    task_async_with_retry {
        #[async_task("mail", timeout = "10s", retry = 3, backoff = "1s")]
        async fn send(to: String) -> anyhow::Result<()> { smtp(to).await }
    }
    task_web {
        #[async_task("reports", web)]
        fn report(Path(id): Path<u32>) -> String { draw(id) }
    }
    task_generic_method {
        #[async_task]
        fn store<K: Hash>(self: Arc<Self>, key: K, (a, b): (u8, u8), _: impl Debug) -> impl Display {
            self.insert(key, a + b)
        }
    }
    task_declaration {
        #[async_task]
        async fn load(self: Arc<Self>, id: u64) -> User;
    }
    task_above_instrument {
        #[async_task("mail")]
        #[tracing::instrument]
        async fn send(to: String) { smtp(to).await }
    }
    task_with_invalid_signature {
        #[async_task]
        fn count(&self) -> usize { self.items.len() }
    }
    job_cron {
        #[scheduled(cron = "0 30 2 * * *", zone = "Europe/Berlin", cluster)]
        async fn billing(db: State<Db>, run: Run) -> anyhow::Result<()> { db.bill(run).await }
    }
    job_stacked {
        #[scheduled(fixed_rate = 5000, name = "prune")]
        #[scheduled(fixed_delay = "${sweep.delay:1m}", initial_delay = "10s")]
        fn sweep() { prune() }
    }
    job_method {
        #[scheduled(impl Cache; fixed_delay = "5s")]
        async fn refresh(&self) { self.reload().await }
    }
    jobs {
        #[springtide::jobs]
        impl Cache {
            #[scheduled(fixed_delay = "5s")]
            async fn refresh(&self) { self.reload().await }
        }
    }
    executor {
        #[springtide::executor("mail")]
        fn mail() -> Pool { Pool::new().max_size(64) }
    }
    main_async {
        #[springtide::main(runtime = Runtime::builder().state(Db::connect().await))]
        async fn main() -> anyhow::Result<()> { serve().await }
    }
    main_blocking {
        #[springtide::main]
        fn main() { work() }
    }
    test_case {
        #[springtide::test(start = "2027-01-01T00:00:00Z", jobs = ["billing"])]
        #[should_panic]
        async fn bills(test: TestRuntime) { check(test).await }
    }
}
