//! Summing up samples, and writing figures.

/// Of an even number of samples, the mean of the middle two.
pub(crate) fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let sorted = sorted(samples);
    f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2])
}

/// The lowest sample that `percent` of them do not exceed. So 0 gives the least, and 100 the most.
pub(crate) fn percentile(samples: impl IntoIterator<Item = f64>, percent: usize) -> f64 {
    let sorted = sorted(samples);
    sorted[(sorted.len() * percent).div_ceil(100).saturating_sub(1)]
}

fn sorted(samples: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut samples = Vec::from_iter(samples);
    assert!(!samples.is_empty(), "nothing was measured");
    samples.sort_by(f64::total_cmp);
    samples
}

/// Two decimals below 10, one below 100, and none above.
pub(crate) fn figure(value: f64) -> String {
    match value {
        ..9.995 => format!("{value:.2}"),
        ..99.95 => format!("{value:.1}"),
        _ => whole(value),
    }
}

/// With commas between the thousands.
pub(crate) fn whole(value: impl Into<f64>) -> String {
    let mut digits = format!("{:.0}", value.into());
    for position in (1..digits.len().saturating_sub(2)).rev().step_by(3) {
        digits.insert(position, ',');
    }
    digits
}

pub(crate) fn verdict(met: bool) -> String {
    if met { "yes" } else { "**no**" }.to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_median_ignores_order_and_outliers() {
        assert_eq!(median([7.0]), 7.0);
        assert_eq!(median([900.0, 1.0, 2.0]), 2.0);
        assert_eq!(median([4.0, 900.0, 1.0, 2.0]), 3.0);
    }

    #[test]
    fn a_percentile_is_a_sample_and_never_rounds_down() {
        let up_to = |last: u32| (1..=last).rev().map(f64::from);
        assert_eq!([0, 50, 99, 100].map(|at| percentile(up_to(200), at)), [1., 100., 198., 200.]);
        assert_eq!(percentile(up_to(10), 99), 10.0);
    }

    #[test]
    fn figures_keep_three_digits_or_more() {
        let values = [0.456, 9.996, 12.34, 99.96, 999.6, 123_456.0, 1_234_567.0];
        let texts = ["0.46", "10.0", "12.3", "100", "1,000", "123,456", "1,234,567"];
        assert_eq!(values.map(figure), texts);
    }
}
