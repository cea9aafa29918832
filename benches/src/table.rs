//! Markdown output.

/// Prints the header of a Markdown table.
pub fn print_header(columns: &[&str]) {
    println!();
    print_row(columns);
    println!("|{}", "---|".repeat(columns.len()));
}

/// Prints one row of a Markdown table.
pub fn print_row(cells: &[&str]) {
    println!("| {} |", cells.join(" | "));
}

/// Returns the cell that says whether a floor or a limit is met.
pub fn format_status(is_met: bool) -> &'static str {
    if is_met { "yes" } else { "**no**" }
}

pub(crate) fn format_seconds(seconds: f64) -> String {
    let (scale, unit) = match seconds {
        ..1e-6 => (1e9, "ns"),
        ..1e-3 => (1e6, "µs"),
        ..1.0 => (1e3, "ms"),
        _ => (1.0, "s"),
    };
    format!("{} {unit}", format_number(seconds * scale))
}

/// Formats `value` with three significant digits, or two decimal places if it is below 1.
pub(crate) fn format_number(value: f64) -> String {
    match value {
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ => format!("{value:.0}"),
    }
}
