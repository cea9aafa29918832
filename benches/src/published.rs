//! Reads the ratios that `docs/performance.md` publishes.
//!
//! A table counts if it has the columns `Workload` and `Floor`, and a row if its floor starts with a
//! digit. Each `Ratio` column follows Springtide's column and the peer's. The peer's is either
//! `Peer`, with cells such as `saffron: 142 ns`, or has the peer's name as its header. Semicolons
//! separate the ratios of a workload's variants.

pub(crate) struct PublishedRatio {
    /// The heading above the table.
    pub(crate) section: String,
    /// Without its variant, which is in parentheses.
    pub(crate) workload: String,
    /// The header of Springtide's column, such as `PostgreSQL`.
    pub(crate) subject: String,
    pub(crate) peer: String,
    pub(crate) ratio: f64,
}

/// Returns the ratios in the order of the page.
pub(crate) fn parse_ratios(markdown: &str) -> Vec<PublishedRatio> {
    let text = markdown.replace('`', "").replace("**", "");
    let (mut section, mut header, mut ratios) = ("", Vec::new(), Vec::new());
    for line in text.lines() {
        let cells: Vec<_> = line.trim_matches('|').split('|').map(str::trim).collect();
        if !line.starts_with('|') {
            section = line.strip_prefix("## ").unwrap_or(section);
            header.clear();
        } else if header.is_empty() {
            header = cells;
        } else {
            ratios.extend(parse_row(section, &header, &cells).into_iter().flatten());
        }
    }
    ratios
}

fn parse_row(section: &str, header: &[&str], cells: &[&str]) -> Option<Vec<PublishedRatio>> {
    let find_cell = |name| cells.get(header.iter().position(|it| it.starts_with(name))?);
    find_cell("Floor").filter(|floor| floor.starts_with(|first: char| first.is_ascii_digit()))?;
    let workload = find_cell("Workload")?;
    let workload = match (workload.split_once(" ("), workload.rsplit_once(')')) {
        (Some((prefix, _)), Some((_, suffix))) => format!("{prefix}{suffix}"),
        _ => (*workload).to_owned(),
    };
    let mut ratios = Vec::new();
    for index in (0..header.len()).filter(|&index| header[index].starts_with("Ratio")) {
        let peer = match header[index - 1] {
            "Peer" => cells[index - 1].split(": ").next()?,
            name => name,
        };
        // Text without `×` has no measurement.
        for (ratio, _) in cells[index].split("; ").filter_map(|text| text.split_once('×')) {
            ratios.push(PublishedRatio {
                section: section.to_owned(),
                workload: workload.clone(),
                subject: header[index - 2].to_owned(),
                peer: peer.to_owned(),
                ratio: ratio
                    .parse()
                    .unwrap_or_else(|_| panic!("`{ratio}` is no ratio in {cells:?}")),
            });
        }
    }
    Some(ratios)
}

#[cfg(test)]
mod tests {
    use super::parse_ratios;

    #[test]
    fn parses_both_table_formats() {
        let markdown = "## Services
| Workload | Springtide | Peer | Ratio (quartiles) | Floor |
|---|---|---|---|---|
| Calls (1 × 6): p50 | 2 µs | `tokio::spawn`: 1 µs | 0.50× (0.4–0.6); 0.7× | 0.9×, **missed** |
| Overhead | 2 µs | idle: 1 µs | 2.00× | at most 2× |
## Durable
| Workload | PostgreSQL | awa | Ratio | SQLite | apalis | Ratio | Floor |
|---|---|---|---|---|---|---|---|
| Drain | 3/s | 2/s | 1.5× | 4/s | 1/s | 4× | 1× |";
        let lines: Vec<_> = (parse_ratios(markdown).into_iter())
            .map(|it| {
                [it.section, it.workload, it.subject, it.peer, it.ratio.to_string()].join("|")
            })
            .collect();
        let expected = [
            "Services|Calls: p50|Springtide|tokio::spawn|0.5",
            "Services|Calls: p50|Springtide|tokio::spawn|0.7",
            "Durable|Drain|PostgreSQL|awa|1.5",
            "Durable|Drain|SQLite|apalis|4",
        ];
        assert_eq!(lines, expected);
    }
}
