//! The harness that the benchmarks share: row selection, interleaved rounds, medians and output.
//!
//! ```text
//! cargo bench -p springtide-benches --bench speed -- [FILTER]... [OPTION]...
//!
//! FILTER        Runs the rows whose name contains it. Without one, every row runs.
//! --list        Prints the names of the selected rows without running them.
//! --seconds=N   Runs each row for N seconds instead of its default duration.
//! --side=NAME   Runs only the sides whose name contains NAME, for a profiler.
//! --chart=PATH  Runs no row, and draws the ratios of docs/performance.md as SVG. PATH is relative
//!               to the workspace root.
//! ```
//!
//! With `FUNCTION_COUNT=1000` in the environment of the build, `wide-functions` spreads its calls
//! over that many functions.

#![expect(clippy::missing_panics_doc, reason = "a benchmark reports every error by panicking")]

mod chart;
mod comparison;
mod options;
mod published;
mod statistics;
mod table;

pub use comparison::{Comparison, Metric, SPRINGTIDE, Suite, Target};
pub use options::{Options, get_workspace_root};
pub use statistics::compute_percentile;
pub use table::{format_status, print_header, print_row};
