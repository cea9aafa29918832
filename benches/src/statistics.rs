//! Order statistics.

/// Returns the smallest of `values` that at least `percent` percent of them do not exceed.
pub fn compute_percentile(values: &[f64], percent: usize) -> f64 {
    let index = (values.len() * percent).div_ceil(100) - 1;
    *values.to_vec().select_nth_unstable_by(index, f64::total_cmp).1
}

#[cfg(test)]
mod tests {
    use super::compute_percentile;

    #[test]
    fn computes_nearest_rank_percentiles() {
        let values: Vec<_> = (1..=200).rev().map(f64::from).collect();
        let percentiles = [25, 50, 99, 100].map(|percent| compute_percentile(&values, percent));
        assert_eq!(percentiles.to_vec(), [50.0, 100.0, 198.0, 200.0]);
    }
}
