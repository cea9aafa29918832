//! The time to build 200 annotated functions, relative to hand-written wrappers on tokio.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use springtide_benches::{SPRINGTIDE, Suite, Target, get_workspace_root};

const FUNCTION_COUNT: usize = 200;

fn main() {
    let metrics = [("build time", Target::Overhead { limit: 1.5, goal: 1.0 })];
    Suite::run(|suite| {
        for profile in ["dev", "release"] {
            for (suffix, variant, has_distinct_types) in
                [("shared", "one result type", false), ("distinct", "a result type each", true)]
            {
                let name = format!("build-{profile}-{suffix}");
                let Some(comparison) = suite.select(&name, "200 functions", metrics) else {
                    continue;
                };
                let package = Package::create(profile);
                let time_build = |is_annotated| {
                    [package.time_build(&generate_program(is_annotated, has_distinct_types))]
                };
                comparison
                    .set_variant(format!("{profile}, {variant}"))
                    .add_side(SPRINGTIDE, || time_build(true))
                    .add_side("hand-written wrappers", || time_build(false))
                    // A round takes seconds, so run only the minimum number.
                    .run(Duration::ZERO);
            }
        }
    });
}

/// A package outside the workspace that depends on Springtide with default features.
struct Package {
    directory: PathBuf,
    profile: &'static str,
}

impl Package {
    /// Writes the package and builds its dependencies.
    fn create(profile: &'static str) -> Self {
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("build-time");
        let manifest = format!(
            "package = {{ name = 'application', version = '0.0.0', edition = '2024' }}\n\
             workspace = {{}}\n\
             [dependencies]\n\
             springtide.path = '{}'\n\
             tokio = {{ version = '1', features = ['rt-multi-thread'] }}\n",
            get_workspace_root().join("async-runtime").display()
        );
        fs::create_dir_all(directory.join("src")).unwrap();
        fs::write(directory.join("Cargo.toml"), manifest).unwrap();
        fs::copy(get_workspace_root().join("Cargo.lock"), directory.join("Cargo.lock")).unwrap();
        let package = Self { directory, profile };
        package.time_build("fn main() {}");
        package
    }

    /// Returns the seconds that `source` takes to build. It is then run, to check its results.
    fn time_build(&self, source: &str) -> f64 {
        fs::write(self.directory.join("src/main.rs"), source).unwrap();
        let started_at = Instant::now();
        self.run_cargo("build");
        let build_time = started_at.elapsed();
        self.run_cargo("run");
        build_time.as_secs_f64()
    }

    fn run_cargo(&self, subcommand: &str) {
        let output = Command::new(env!("CARGO"))
            .args([subcommand, "--profile", self.profile])
            .current_dir(&self.directory)
            .env("CARGO_INCREMENTAL", "0")
            .env("CARGO_TARGET_DIR", self.directory.join("target"))
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}

/// Generates a program that calls every function, so that none is optimised away. With
/// `has_distinct_types`, the functions share no instantiation of generic code.
fn generate_program(is_annotated: bool, has_distinct_types: bool) -> String {
    let type_count = if has_distinct_types { FUNCTION_COUNT } else { 1 };
    let types = (0..type_count).map(|index| format!("pub struct R{index}(pub u64);"));
    let functions =
        (0..FUNCTION_COUNT).map(|index| generate_function(index, index % type_count, is_annotated));
    let items = types.chain(functions).collect::<Vec<_>>().join("\n");

    let names: Vec<_> = (0..FUNCTION_COUNT).map(|index| format!("f{index}")).collect();
    let call = "(1).await.unwrap().0;";
    let calls = if has_distinct_types {
        format!("sum += {}{call}", names.join(&format!("{call} sum += ")))
    } else {
        format!("for f in [{}] {{ sum += f{call} }}", names.join(", "))
    };
    let start = if is_annotated { "springtide::Runtime::builder().start().unwrap()" } else { "()" };
    let expected_sum: usize = (0..FUNCTION_COUNT).sum();
    format!(
        "{items}
        fn main() {{
            let tokio = tokio::runtime::Runtime::new().unwrap();
            let _runtime = tokio.block_on(async {{ {start} }});
            let mut sum = 0;
            tokio.block_on(async {{ {calls} }});
            assert_eq!(sum, {expected_sum});
        }}"
    )
}

/// The functions with an even `index` are `async`.
fn generate_function(index: usize, type_index: usize, is_annotated: bool) -> String {
    let (signature, result_type) = (format!("fn f{index}(x: u64)"), format!("R{type_index}"));
    let body = format!("{result_type}(x.wrapping_mul({index}))");
    let is_async = index.is_multiple_of(2);
    if is_annotated {
        let qualifier = if is_async { "async" } else { "" };
        return format!(
            "#[springtide::async_task] {qualifier} {signature} -> {result_type} {{ {body} }}"
        );
    }
    let spawn = if is_async {
        format!("tokio::spawn(async move {{ {body} }})")
    } else {
        format!("tokio::task::spawn_blocking(move || {body})")
    };
    format!("{signature} -> tokio::task::JoinHandle<{result_type}> {{ {spawn} }}")
}
