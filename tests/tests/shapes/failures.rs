//! An unobserved `Err` is formatted with whichever traits its type implements.

use std::error::Error;
use std::fmt;
use std::sync::Mutex;

use springtide::testing::TestRuntime;
use springtide::{Failure, Runtime, async_task};

#[derive(Debug)]
struct Outer(fmt::Error);

impl fmt::Display for Outer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("outer")
    }
}

impl Error for Outer {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.0)
    }
}

#[derive(Debug)]
struct OnlyDebug;

struct Unformattable;

type Aliased = Result<(), Box<dyn Error + Send + Sync>>;

static REPORTS: Mutex<Vec<Report>> = Mutex::new(Vec::new());

struct Report {
    function: String,
    line: u32,
    cause: String,
}

fn record_failure(failure: &Failure) {
    let (function, cause) = (failure.function().to_owned(), failure.cause().to_string());
    REPORTS.lock().unwrap().push(Report { function, line: failure.line(), cause });
}

#[springtide::test(runtime = Runtime::builder().on_error(record_failure))]
async fn reports_each_error_type_once_with_call_site(test: TestRuntime) {
    macro_rules! assert_reported {
        ($name:ident -> $output:ty = $value:expr, $expected:expr) => {
            #[async_task]
            async fn $name() -> $output {
                $value
            }
            drop($name());
            test.settle().await;
            let reports = std::mem::take(&mut *REPORTS.lock().unwrap());
            assert_eq!(reports.len(), 1, stringify!($name));
            assert_eq!((&*reports[0].function, reports[0].line), (stringify!($name), line!()));
            assert!(reports[0].cause.contains($expected), "{}", reports[0].cause);
        };
    }
    let chain = format!("outer: {}", fmt::Error);
    assert_reported!(plain -> Result<(), Outer> = Err(Outer(fmt::Error)), &chain);
    assert_reported!(boxed -> Aliased = Err(Outer(fmt::Error).into()), &chain);
    assert_reported!(with_anyhow -> anyhow::Result<()> = Err(Outer(fmt::Error).into()), &chain);
    assert_reported!(text -> Result<(), String> = Err("just text".into()), "just text");
    assert_reported!(only_debug -> Result<(), OnlyDebug> = Err(OnlyDebug), "OnlyDebug");
    assert_reported!(unformattable -> Result<(), Unformattable> = Err(Unformattable), "Unformattable");
}
