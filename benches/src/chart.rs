//! The README's chart: a bar for each ratio, on a logarithmic axis whose origin is 1×.

use crate::published::PublishedRatio;
use crate::table::format_number;

const WIDTH: f64 = 900.0;
const LABEL_END: f64 = 450.0;
const PLOT_START: f64 = 465.0;
const PLOT_WIDTH: f64 = 335.0;
const PLOT_TOP: f64 = 62.0;
const LINE_HEIGHT: f64 = 32.0;

/// The bars of a workload's variants are translucent and overlap on one line, which shows their range.
pub(crate) fn render_chart(bars: &[PublishedRatio]) -> String {
    assert!(!bars.is_empty(), "no table has the columns `Workload`, `Ratio` and `Floor`");
    let (axis_min, axis_max) = find_range(bars);
    let (axis_min, axis_max) = (axis_min.min(0.5), axis_max.max(2.0));
    let to_x = |ratio: f64| PLOT_START + PLOT_WIDTH * (ratio / axis_min).log(axis_max / axis_min);
    let (origin, mut y, mut elements) = (to_x(1.0), PLOT_TOP, Vec::new());
    let mut previous_section = "";

    for line in bars.chunk_by(|a, b| a.workload == b.workload && a.subject == b.subject) {
        let PublishedRatio { section, workload, subject, .. } = &line[0];
        if std::mem::replace(&mut previous_section, section) != section {
            let heading = escape_text(section);
            elements.push(format!(
                r#"<text x="16" y="{y}" dy="22" font-weight="600">{heading}</text>"#
            ));
            y += LINE_HEIGHT;
        }
        for bar in line {
            let color = if bar.ratio < 1.0 { "#c2410c" } else { "#0d7a85" };
            let (end, opacity) = (to_x(bar.ratio), if line.len() == 1 { 1.0 } else { 0.5 });
            elements.push(format!(
                r#"<path d="M{origin:.1} {y}m0 16H{end:.1}" stroke="{color}" stroke-width="16" opacity="{opacity}"/>"#
            ));
        }
        let (min, max) = find_range(line);
        let mut range = vec![format_number(min), format_number(max)];
        range.dedup();
        let mut peers: Vec<_> = line.iter().map(|bar| bar.peer.as_str()).collect();
        peers.sort_unstable();
        peers.dedup();
        let label = escape_text(workload);
        let caption = escape_text(&format!("{subject} against {}", peers.join(", ")));
        let range = range.join("–");
        let range_x = to_x(max.max(1.0)) + 6.0;
        elements.push(format!(
            r##"<text x="{LABEL_END}" y="{y}" dy="14" text-anchor="end">{label}</text>
<text x="{LABEL_END}" y="{y}" dy="27" text-anchor="end" font-size="11" fill="#5b6b73">{caption}</text>
<text x="{range_x:.1}" y="{y}" dy="21">{range}×</text>"##
        ));
        y += LINE_HEIGHT;
    }

    let (height, elements) = (y + 28.0, elements.join("\n"));
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="system-ui,sans-serif" font-size="13" fill="#1c2a31">
<rect width="100%" height="100%" rx="8" fill="#fff"/>
<text x="16" y="26" font-size="15" font-weight="600">Springtide's speed relative to each peer</text>
<text x="16" y="46">Median ratios on a logarithmic axis. Left of 1×, the peer is faster.</text>
{elements}
<path d="M{origin:.1} {PLOT_TOP}V{y}" stroke="#1c2a31"/>
<text x="{origin:.1}" y="{y}" dy="16" text-anchor="middle">1×</text>
</svg>
"##
    )
}

fn escape_text(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}

fn find_range(bars: &[PublishedRatio]) -> (f64, f64) {
    bars.iter().fold((f64::MAX, 0.0), |(min, max), bar| (min.min(bar.ratio), max.max(bar.ratio)))
}
