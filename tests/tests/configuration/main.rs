//! Configuration files, profiles, Spring Boot's keys and the application's own settings.

mod application;
mod formats;
mod imports;
mod layers;
mod reference_inputs;
mod spring_keys;

use std::io::{Read, Seek};
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use springtide::web::DeferredResult;
use springtide::{Builder, Limits, Runtime, TriggerInfo, scheduled};
use springtide_tests::builder;

#[scheduled(cron = "${archive.cron:-}", zone = "${archive.zone:UTC}")]
fn archive() {}

/// Holds the process's only runtime.
struct Started {
    runtime: Runtime,
    /// What start-up logged.
    log: String,
    _guard: MutexGuard<'static, ()>,
}

impl Deref for Started {
    type Target = Runtime;

    fn deref(&self) -> &Runtime {
        &self.runtime
    }
}

impl Started {
    fn get_limits(&self, executor: &str) -> Limits {
        self.executor(executor).unwrap().limits()
    }

    fn get_text(&self, key: &str) -> String {
        self.get_config(key).unwrap()
    }

    /// Returns the expression of `archive`, and its zone's offset in minutes.
    fn get_schedule(&self) -> (String, i32) {
        match &self.scheduler().job("archive").unwrap().snapshot().triggers[..] {
            [TriggerInfo::Cron { cron, zone }] => {
                (cron.to_string(), zone.to_offset(self.now()).seconds() / 60)
            }
            triggers => panic!("expected one cron trigger: {triggers:?}"),
        }
    }

    fn list_warnings(&self) -> Vec<&str> {
        self.log.lines().filter(|line| line.contains("WARN")).collect()
    }
}

fn start_runtime(builder: Builder) -> Result<Started, String> {
    static PROCESS_RUNTIME: Mutex<()> = Mutex::new(());

    let guard = PROCESS_RUNTIME.lock();
    let mut file = Arc::new(tempfile::tempfile().unwrap());
    let subscriber =
        tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_writer(file.clone());
    let result = tracing::subscriber::with_default(subscriber.finish(), || builder.start());
    let mut log = String::new();
    file.rewind().and_then(|()| file.read_to_string(&mut log)).unwrap();
    Ok(Started { runtime: result.map_err(|error| error.to_string())?, log, _guard: guard })
}

/// Writes `files`, and passes the first `listed_count` of them to `config_file`.
fn start_with_files(
    builder: Builder,
    files: &[(&str, impl AsRef<[u8]>)],
    listed_count: usize,
) -> Result<Started, String> {
    let directory = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = directory.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
    let paths = files[..listed_count].iter().map(|(name, _)| directory.path().join(name));
    start_runtime(paths.fold(builder, Builder::config_file))
}

#[track_caller]
fn load_file(name: &str, content: impl AsRef<[u8]>) -> Started {
    start_with_files(builder(), &[(name, content)], 1).unwrap()
}

#[track_caller]
fn assert_load_fails(name: &str, content: impl AsRef<[u8]>, expected: &str) -> String {
    let error = start_with_files(builder(), &[(name, content)], 1).err().expect(expected);
    assert!(error.contains(expected) && error.contains(name), "{error}");
    error
}

/// Measures the default timeout of a request, in a test that has a virtual clock.
async fn measure_request_timeout() -> Duration {
    let start_time = tokio::time::Instant::now();
    assert!(DeferredResult::<()>::new().await.is_err_and(|error| error.is_timeout()));
    start_time.elapsed()
}
