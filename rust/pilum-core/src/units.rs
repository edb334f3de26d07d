//! Sizes and lengths of time, as people write them.

use std::time::Duration;

/// A number times the factor of its unit, which may have any of several names.
fn scaled(text: &str, units: &[(&[&str], f64)]) -> Option<f64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (_, factor) =
        units.iter().find(|(names, _)| names.iter().any(|name| name.eq_ignore_ascii_case(unit.trim())))?;
    Some(number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0)? * factor)
}

/// Reads a size such as `4096` or `1.5 GiB`. The error says what to give.
pub fn bytes(text: &str) -> Result<usize, &'static str> {
    let units: [(&[&str], f64); 7] = [
        (&["", "B"], 1.0),
        (&["KB"], 1e3),
        (&["MB"], 1e6),
        (&["GB"], 1e9),
        (&["KiB"], 1024.0),
        (&["MiB"], 1024f64.powi(2)),
        (&["GiB"], 1024f64.powi(3)),
    ];
    scaled(text, &units).map(|bytes| bytes as usize).ok_or("give bytes, or a number with KB, MB, GB, KiB, MiB or GiB")
}

/// Reads a length of time such as `90s` or `7 days`. The error says what to give.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let units: [(&[&str], f64); 6] = [
        (&["ms"], 1e-3),
        (&["s", "sec", "second", "seconds"], 1.0),
        (&["m", "min", "minute", "minutes"], 60.0),
        (&["h", "hour", "hours"], 3600.0),
        (&["d", "day", "days"], 86_400.0),
        (&["w", "week", "weeks"], 604_800.0),
    ];
    let seconds = scaled(text, &units);
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("give a number with ms, s, m, h, d or w")
}

/// Such as `1 row` or `2 rows`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
