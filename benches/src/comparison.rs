//! Runs Springtide and its peers in interleaved rounds, and prints the median ratio.

use std::time::{Duration, Instant};

use crate::chart::render_chart;
use crate::options::{Options, get_workspace_root};
use crate::published::parse_ratios;
use crate::statistics::compute_percentile;
use crate::table::{format_number, format_seconds, format_status, print_header, print_row};

/// The name of the side that is compared with the others.
pub const SPRINGTIDE: &str = "Springtide";

const MIN_ROUND_COUNT: usize = 3;

/// The requirement on a row's ratio.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// There is no requirement. The ratio is that of `Speedup`.
    None,
    /// The ratio is the peer's time divided by Springtide's, so higher is better.
    Speedup {
        /// The lowest acceptable ratio.
        floor: f64,
        /// The ratio that the project aims for.
        goal: f64,
    },
    /// The ratio is Springtide's time divided by the peer's, so lower is better.
    Overhead {
        /// The highest acceptable ratio.
        limit: f64,
        /// The ratio that the project aims for.
        goal: f64,
    },
}

impl Target {
    fn compute_ratio(self, springtide_time: f64, peer_time: f64) -> f64 {
        match self {
            Self::None | Self::Speedup { .. } => peer_time / springtide_time,
            Self::Overhead { .. } => springtide_time / peer_time,
        }
    }

    fn format_result(self, ratio: f64) -> &'static str {
        match self {
            Self::None => "",
            Self::Speedup { floor, .. } => format_status(ratio >= floor),
            Self::Overhead { limit, .. } => format_status(ratio <= limit),
        }
    }

    fn format_bounds(self) -> String {
        match self {
            Self::None => "none".to_owned(),
            Self::Speedup { floor, goal } => format!("{floor}×, {goal}×"),
            Self::Overhead { limit, goal } => format!("at most {limit}×, {goal}×"),
        }
    }
}

/// The name and target of a time that every round measures. Each metric is one table row.
pub type Metric = (&'static str, Target);

/// The comparisons of one benchmark target.
#[derive(Debug)]
pub struct Suite {
    options: Options,
    has_header: bool,
}

impl Suite {
    /// Runs the comparisons that `compare_all` defines, or with `--chart` only writes the chart.
    pub fn run(compare_all: impl FnOnce(&mut Self)) {
        let options = Options::parse_arguments();
        let Some(path) = &options.chart_path else {
            return compare_all(&mut Self { options, has_header: false });
        };
        let page = std::fs::read_to_string(get_workspace_root().join("docs/performance.md"));
        let ratios = parse_ratios(&page.expect("cannot read docs/performance.md"));
        std::fs::write(path, render_chart(&ratios))
            .unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
    }

    /// Starts to define the comparison `name`, or returns `None` if it is not selected.
    pub fn select<const N: usize>(
        &mut self,
        name: &str,
        workload: &str,
        metrics: [Metric; N],
    ) -> Option<Comparison<'_, N>> {
        self.options.select_row(name).then(|| Comparison {
            suite: self,
            name: name.to_owned(),
            workload: workload.to_owned(),
            variant: None,
            metrics,
            sides: Vec::new(),
        })
    }
}

struct Side<'a, const N: usize> {
    name: &'static str,
    run_round: Box<dyn FnMut() -> [f64; N] + 'a>,
    samples: Vec<[f64; N]>,
}

impl<const N: usize> Side<'_, N> {
    fn list_times(&self, metric_index: usize) -> Vec<f64> {
        self.samples.iter().map(|sample| sample[metric_index]).collect()
    }

    fn compute_median(&self, metric_index: usize) -> f64 {
        compute_percentile(&self.list_times(metric_index), 50)
    }
}

/// One workload with `N` metrics, implemented by Springtide and by at least one peer.
#[must_use]
#[expect(missing_debug_implementations, reason = "the sides are closures")]
pub struct Comparison<'a, const N: usize> {
    suite: &'a mut Suite,
    name: String,
    workload: String,
    variant: Option<String>,
    metrics: [Metric; N],
    sides: Vec<Side<'a, N>>,
}

impl<'a, const N: usize> Comparison<'a, N> {
    /// Describes this comparison's parameters. The variants of a workload share a line of the chart.
    pub fn set_variant(mut self, variant: impl Into<String>) -> Self {
        self.variant = Some(variant.into());
        self
    }

    /// Adds a side, whose `run_round` returns each metric in seconds. Springtide's is added first.
    pub fn add_side(
        mut self,
        name: &'static str,
        run_round: impl FnMut() -> [f64; N] + 'a,
    ) -> Self {
        self.sides.push(Side { name, run_round: Box::new(run_round), samples: Vec::new() });
        self
    }

    /// Runs rounds for `default_duration`, unless `--seconds` overrides it, and prints the rows.
    pub fn run(mut self, default_duration: Duration) {
        let duration = self.suite.options.duration.unwrap_or(default_duration);
        if let Some(filter) = self.suite.options.side_filter.clone() {
            self.run_matching_sides(&filter, duration);
        } else {
            self.run_rounds(duration);
            (0..N).for_each(|metric_index| self.report_metric(metric_index));
        }
    }

    fn run_matching_sides(&mut self, filter: &str, duration: Duration) {
        let names: Vec<_> = self.sides.iter().map(|side| side.name).collect();
        self.sides.retain(|side| side.name.to_lowercase().contains(filter));
        assert!(!self.sides.is_empty(), "`--side={filter}` matches none of {names:?}");
        self.run_rounds(duration);
        for side in &self.sides {
            for (metric_index, (metric, _)) in self.metrics.iter().enumerate() {
                let median = format_seconds(side.compute_median(metric_index));
                println!("{}, {}, {metric}: {median}", self.name, side.name);
            }
        }
    }

    /// The first side rotates, so that a drift in the machine's speed favours none. Rounds that
    /// start in the first tenth of `duration` are warm-up, and are discarded.
    fn run_rounds(&mut self, duration: Duration) {
        let (started_at, side_count) = (Instant::now(), self.sides.len());
        for round_index in 0.. {
            let elapsed = started_at.elapsed();
            if elapsed >= duration && self.sides[0].samples.len() >= MIN_ROUND_COUNT {
                break;
            }
            for offset in 0..side_count {
                let side = &mut self.sides[(round_index + offset) % side_count];
                let sample = (side.run_round)();
                if elapsed >= duration / 10 {
                    side.samples.push(sample);
                }
            }
        }
    }

    /// Prints one metric against the peer that has the lowest median.
    fn report_metric(&mut self, metric_index: usize) {
        let (metric, target) = self.metrics[metric_index];
        let get_median = |side: &Side<N>| side.compute_median(metric_index);
        let (springtide, peers) = self.sides.split_first().expect("the comparison has no side");
        let peer = peers.iter().min_by(|a, b| get_median(a).total_cmp(&get_median(b)));
        let peer = peer.expect("the comparison has no peer");
        let ratios: Vec<_> =
            std::iter::zip(springtide.list_times(metric_index), peer.list_times(metric_index))
                .map(|(springtide_time, peer_time)| {
                    target.compute_ratio(springtide_time, peer_time)
                })
                .collect();
        let quartiles = [25, 50, 75].map(|percent| compute_percentile(&ratios, percent));
        let ([lower, median, upper], ratio) = (quartiles.map(format_number), quartiles[1]);

        if !std::mem::replace(&mut self.suite.has_header, true) {
            print_header(&[
                "Name",
                "Workload",
                SPRINGTIDE,
                "Peer",
                "Ratio (quartiles)",
                "Floor, goal",
                "Floor met",
            ]);
        }
        let variant = self.variant.as_ref().map_or(String::new(), |text| format!(" ({text})"));
        print_row(&[
            &format!("`{}`", self.name),
            &format!("{}{variant}: {metric}", self.workload),
            &format_seconds(get_median(springtide)),
            &format!("{}: {}", peer.name, format_seconds(get_median(peer))),
            &format!("{median}× ({lower}–{upper})"),
            &target.format_bounds(),
            target.format_result(ratio),
        ]);
    }
}
