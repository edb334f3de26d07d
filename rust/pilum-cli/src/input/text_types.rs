//! What type a column of text has, and its values as that type.
//!
//! A type is inferred only if it holds every value as it is written. Text that looks like numbers or dates spelled in
//! another way is refused unless only one reading is possible, since storing it as text would pass unnoticed and a
//! guess could be wrong.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::{DataType, TimeUnit};
use chrono::{DateTime, NaiveDate, NaiveDateTime};
use pilum::{Error, Result, cast_without_loss};

use crate::arguments::Input;

const NULL_WORDS: [&str; 7] = ["na", "n/a", "#n/a", "null", "none", "\\n", "-"];
const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
/// What sets thousands apart, besides a point or a comma.
const GROUP_SPACES: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];
/// A double holds every whole number of this many digits.
const EXACT_DIGITS: usize = 15;
/// A double is printed with at most this many.
const PRINTED_DIGITS: usize = 17;

/// What one value looks like.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Look {
    Boolean,
    Integer,
    /// A whole number that a double would round.
    LongInteger,
    Float,
    /// Such as 1.500, whose point may group thousands.
    PointOrGroup,
    /// A fraction that a double would round.
    LongFloat,
    Date,
    LocalTime,
    ZonedTime,
    NullWord,
    NumberWithComma,
    NumberWithSpace,
    OtherDate,
    Text,
}

/// What a column's values look like.
#[derive(Clone, Default)]
pub(super) struct Evidence {
    /// The first value of each look.
    samples: BTreeMap<Look, String>,
    /// Whether any time is finer than a microsecond.
    has_nanoseconds: bool,
    has_point_or_comma: bool,
    /// Whether the file's delimiter suggests a locale in which a point groups thousands.
    points_may_group: bool,
}

impl Evidence {
    pub fn new(points_may_group: bool) -> Self {
        Self { points_may_group, ..Self::default() }
    }

    pub fn add(&mut self, texts: &StringArray, input: &Input) {
        let doubts_points = self.points_may_group && !input.decimal_comma && !input.thousands;
        for text in texts.iter().flatten().map(str::trim).filter(|text| !text.is_empty()) {
            if self.has(Look::Text) {
                return;
            }
            self.has_nanoseconds |= text.rsplit_once('.').is_some_and(|(_, fraction)| {
                fraction.bytes().take_while(u8::is_ascii_digit).skip(6).any(|digit| digit != b'0')
            });
            self.has_point_or_comma |= text.contains(['.', ',']);
            let look = if doubts_points && is_grouped(text, &['.']) { Look::PointOrGroup } else { input.look(text) };
            self.samples.entry(look).or_insert_with(|| text.into());
        }
    }

    fn has(&self, look: Look) -> bool {
        self.samples.contains_key(&look)
    }

    /// Whether it has numbers or dates that were not read as such.
    pub fn has_other_spelling(&self) -> bool {
        // Digits with spaces may as well be a code, unless plain numbers are among them.
        let has_spaced = self.has(Look::NumberWithSpace) && (self.has(Look::Integer) || self.has(Look::Float));
        !self.has(Look::Text) && (self.has(Look::NumberWithComma) || self.has(Look::OtherDate) || has_spaced)
    }

    /// Whether its numbers are the same whichever mark is their point.
    pub fn has_only_whole_numbers(&self) -> bool {
        self.has(Look::Integer) && !self.has_point_or_comma
    }

    /// Whether all its values were read as something other than text.
    pub fn is_read(&self) -> bool {
        ![Look::NumberWithComma, Look::NumberWithSpace, Look::OtherDate, Look::Text]
            .into_iter()
            .any(|look| self.has(look))
    }

    pub fn data_type(&self, name: &str) -> Result<DataType> {
        use Look::*;
        let only = |looks: &[Look]| self.samples.keys().all(|look| *look == NullWord || looks.contains(look));
        let doubt = |look, remedy: &str| {
            Err(Error::invalid(format!(
                "column {name:?} has values such as {:?}; give {remedy}, or --type '{name}=text' to keep them as text",
                self.samples[&look]
            )))
        };
        let unit = if self.has_nanoseconds { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
        let data_type = match self.samples.keys().max() {
            _ if only(&[]) => return Ok(DataType::Utf8),
            _ if only(&[Boolean]) => DataType::Boolean,
            _ if only(&[Integer, LongInteger]) => DataType::Int64,
            _ if only(&[Integer, PointOrGroup]) => {
                let remedy =
                    format!("--decimal-comma --thousands if the point groups digits, --type '{name}=float64' if not");
                return doubt(PointOrGroup, &remedy);
            }
            _ if only(&[Integer, Float, PointOrGroup]) => DataType::Float64,
            _ if only(&[Date]) => DataType::Date32,
            _ if only(&[Date, LocalTime]) => DataType::Timestamp(unit, None),
            _ if only(&[ZonedTime]) => DataType::Timestamp(unit, Some("UTC".into())),
            _ if only(&[Date, LocalTime, ZonedTime]) => {
                return doubt(ZonedTime, &format!("--type '{name}=timestamptz' if those with no zone are in UTC"));
            }
            _ if only(&[Integer, LongInteger, Float, PointOrGroup, LongFloat]) => {
                let long = if self.has(LongFloat) { LongFloat } else { LongInteger };
                return doubt(
                    long,
                    &format!(
                        "--type '{name}=decimal(38,9)' to keep every digit, --type '{name}=float64' to round them"
                    ),
                );
            }
            Some(NumberWithComma) if only(&[Integer, Float, PointOrGroup, NumberWithComma]) => {
                return doubt(
                    NumberWithComma,
                    "--thousands if the mark in them groups digits, --decimal-comma if a comma is their point",
                );
            }
            Some(NumberWithSpace)
                if self.has_other_spelling() && only(&[Integer, Float, NumberWithComma, NumberWithSpace]) =>
            {
                return doubt(NumberWithSpace, "--thousands if the spaces in them group digits");
            }
            Some(OtherDate) if only(&[Date, LocalTime, OtherDate]) => {
                return doubt(OtherDate, "their spelling with --date-format, such as %d/%m/%Y or %m/%d/%Y");
            }
            _ => return Ok(DataType::Utf8),
        };
        self.samples
            .get(&NullWord)
            .map_or(Ok(data_type), |word| doubt(NullWord, &format!("--null '{word}' if they stand for null")))
    }
}

impl Input {
    fn look(&self, text: &str) -> Look {
        let lower = text.to_lowercase();
        let digits = text.strip_prefix('-').unwrap_or(text);
        let is_whole = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
        // A code such as 007 or +4712345678 is no number: it would not come back as it was written.
        let is_code = text.starts_with('+') && !text.contains(['.', ','])
            || digits.starts_with('0') && digits.as_bytes().get(1).is_some_and(u8::is_ascii_digit);
        match self.instant(text) {
            Some((_, look)) => look,
            _ if lower == "true" || lower == "false" => Look::Boolean,
            _ if is_whole && !is_code && digits.len() <= EXACT_DIGITS => Look::Integer,
            _ if is_whole && !is_code && text.parse::<i64>().is_ok() => Look::LongInteger,
            _ if !is_whole
                && !is_code
                && let Some(number) = self.number(text)
                && let Ok(value) = number.parse::<f64>() =>
            {
                let mantissa = number.split(['e', 'E']).next().unwrap_or_default().replace(['.', '-', '+'], "");
                let significant = mantissa.trim_matches('0');
                let overflows = value.is_infinite() && !lower.contains("inf");
                if number.parse::<i64>().is_ok() {
                    if significant.len() <= EXACT_DIGITS { Look::Integer } else { Look::LongInteger }
                } else if overflows || loses_digits(value, significant) {
                    Look::LongFloat
                } else {
                    Look::Float
                }
            }
            _ if NULL_WORDS.contains(&&lower[..]) => Look::NullWord,
            _ if looks_like_date(&lower) => Look::OtherDate,
            _ if !is_code
                && text.contains([',', '.'])
                && text.replace([',', '.'], "").parse::<i64>().is_ok()
                && (self.decimal_comma || text.contains(',')) =>
            {
                Look::NumberWithComma
            }
            _ if is_grouped(text.split([',', '.']).next().unwrap_or_default(), &GROUP_SPACES)
                && text.replace(GROUP_SPACES, "").replace(',', ".").parse::<f64>().is_ok() =>
            {
                Look::NumberWithSpace
            }
            _ => Look::Text,
        }
    }

    /// `text` with no group marks, and with `.` as its decimal point. `None` if it has marks that the options rule out.
    fn number(&self, text: &str) -> Option<String> {
        let (point, other) = if self.decimal_comma { (',', '.') } else { ('.', ',') };
        let marks = [&[other][..], &GROUP_SPACES].concat();
        let (whole, fraction) = text.split_once(point).unwrap_or((text, ""));
        let is_sound =
            !text.contains(&marks[..]) || self.thousands && is_grouped(whole, &marks) && !fraction.contains(&marks[..]);
        is_sound.then(|| text.replace(&marks[..], "").replace(point, "."))
    }

    /// `text` in ISO 8601, if it is a date or a time in that or in a given format.
    fn instant(&self, text: &str) -> Option<(String, Look)> {
        let given = self.date_formats.iter().map(String::as_str);
        let is_iso = text.as_bytes().get(4) == Some(&b'-');
        let iso = ["%F", "%FT%T%.f", "%F %T%.f", "%FT%R", "%F %R", "%FT%T%.f%#z", "%F %T%.f%#z"]
            .into_iter()
            .filter(|_| is_iso);
        given.chain(iso).find_map(|format| {
            let zoned = || DateTime::parse_from_str(text, format).ok().map(|time| (time.to_rfc3339(), Look::ZonedTime));
            let local = || {
                NaiveDateTime::parse_from_str(text, format)
                    .ok()
                    .map(|time| (time.format("%FT%T%.f").to_string(), Look::LocalTime))
            };
            let date = || {
                NaiveDate::parse_from_str(text, format)
                    .ok()
                    .filter(|_| !format.contains("%H"))
                    .map(|date| (date.to_string(), Look::Date))
            };
            // `%Y` would take the year 24 as it stands.
            zoned().or_else(local).or_else(date).filter(|(iso, _)| !iso.starts_with("00") || is_iso)
        })
    }

    /// A value that is not of `data_type` is an error that shows it.
    pub(super) fn convert(&self, texts: &StringArray, data_type: &DataType) -> Result<ArrayRef, String> {
        let respell = |text: &str| match data_type {
            _ if data_type.is_numeric() => {
                let no_number = || format!("{text:?} is no number; see --decimal-comma and --thousands");
                let number = self.number(text).ok_or_else(no_number)?;
                let whole = number.split_once('.').filter(|(_, fraction)| fraction.bytes().all(|digit| digit == b'0'));
                Ok(whole.filter(|_| data_type.is_integer()).map_or(&number[..], |(whole, _)| whole).to_owned())
            }
            DataType::Date32 | DataType::Date64 | DataType::Timestamp(..) => {
                let remedy = "give its spelling with --date-format, or --null if it stands for null";
                self.instant(text).map(|(iso, _)| iso).ok_or_else(|| format!("{text:?} is no date or time; {remedy}"))
            }
            _ => Ok(text.into()),
        };
        let mut spelled = texts.clone();
        if !data_type.is_string() && !data_type.is_binary() {
            spelled = texts
                .iter()
                .map(|text| text.map(str::trim).filter(|text| !text.is_empty()).map(respell).transpose())
                .collect::<Result<_, _>>()?;
        }
        cast_without_loss(&(Arc::new(spelled) as ArrayRef), data_type)
            .map_err(|cause| format!("{cause}; see --type, --null and --decimal-comma"))
    }
}

/// Whether `value` was written with more `significant` digits than a double is printed with, and does not keep them.
fn loses_digits(value: f64, significant: &str) -> bool {
    if significant.len() <= PRINTED_DIGITS {
        return false;
    }
    let printed = format!("{:.*e}", significant.len() - 1, value.abs());
    !printed.replace('.', "").starts_with(significant)
}

/// Whether `text` is a whole number whose thousands are set apart by any of `marks`.
fn is_grouped(text: &str, marks: &[char]) -> bool {
    let Some((first, rest)) = text.trim_start_matches(['-', '+']).split_once(marks) else { return false };
    let has_digits = |group: &str, counts: RangeInclusive<usize>| {
        counts.contains(&group.len()) && group.bytes().all(|byte| byte.is_ascii_digit())
    };
    has_digits(first, 1..=3) && !first.starts_with('0') && rest.split(marks).all(|group| has_digits(group, 3..=3))
}

/// Whether `lower` starts with a day, a month and a year, in any order.
fn looks_like_date(lower: &str) -> bool {
    let date =
        lower.split_once(':').map_or(lower, |(before, _)| before.rsplit_once([' ', 't']).map_or("", |(date, _)| date));
    let parts = Vec::from_iter(date.split(['/', '-', '.', ' ', ',']).filter(|part| !part.is_empty()));
    let is_month = |part: &&str| part.len() <= 9 && MONTHS.iter().any(|month| part.starts_with(month));
    let up_to =
        |part: &&str, most: u32| part.len() <= 2 && part.parse().is_ok_and(|number: u32| (1..=most).contains(&number));
    // With dots and a short year, it is as likely a version.
    let is_year = |part: &&str| {
        part.parse::<u32>().is_ok() && (part.len() == 4 || part.len() == 2 && (!date.contains('.') || date.len() == 8))
    };
    let day_and_month =
        |a, b| up_to(a, 31) && (up_to(b, 12) || is_month(b)) || up_to(b, 31) && (up_to(a, 12) || is_month(a));
    matches!(&parts[..], [a, b, c] if is_year(c) && day_and_month(a, b) || is_year(a) && day_and_month(b, c))
}
