//! The command line.

use std::path::{Path, PathBuf};
use std::time::Duration;

/// The arguments that the crate's documentation lists.
#[derive(Debug, Default)]
pub struct Options {
    filters: Vec<String>,
    is_listing: bool,
    pub(crate) duration: Option<Duration>,
    pub(crate) side_filter: Option<String>,
    pub(crate) chart_path: Option<PathBuf>,
}

impl Options {
    /// Parses the arguments of this process.
    pub fn parse_arguments() -> Self {
        let mut options = Self::default();
        for argument in std::env::args().skip(1) {
            match argument.split_once('=') {
                Some(("--seconds", seconds)) => {
                    let seconds = seconds.parse().expect("`--seconds` must be a number");
                    options.duration = Some(Duration::from_secs_f64(seconds));
                }
                Some(("--side", name)) => options.side_filter = Some(name.to_lowercase()),
                Some(("--chart", path)) => {
                    options.chart_path = Some(get_workspace_root().join(path));
                }
                // `cargo bench` passes this to every target.
                None if argument == "--bench" => {}
                None if argument == "--list" => options.is_listing = true,
                None if !argument.starts_with('-') => options.filters.push(argument),
                _ => panic!(
                    "unknown option `{argument}`; \
                     expected --list, --seconds=N, --side=NAME or --chart=PATH"
                ),
            }
        }
        options
    }

    /// Returns whether the row `name` is to run. With `--list`, prints a matching name instead.
    pub fn select_row(&self, name: &str) -> bool {
        let is_match =
            self.filters.is_empty() || self.filters.iter().any(|filter| name.contains(filter));
        if is_match && self.is_listing {
            println!("{name}");
        }
        is_match && !self.is_listing
    }
}

/// Returns the directory of the workspace's `Cargo.toml`.
pub fn get_workspace_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the package is in the workspace root")
}
