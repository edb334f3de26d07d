//! The ways in which a column's numbers or dates may be spelled, where no option says. One is taken only if it alone fits.

use crate::arguments::Input;

const TIMES: [&str; 5] = ["", " %T%.f", " %R", "T%T%.f", " %I:%M %p"];

/// Each lists spellings that cannot be taken for one another. With dots, the day always comes first.
const DATES: [&[&str]; 3] = [
    &["%Y/%m/%d", "%Y.%m.%d", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"],
    &["%d.%m.%Y", "%d/%m/%Y", "%d-%m-%Y"],
    &["%m/%d/%Y", "%m-%d-%Y"],
];

/// `input` with each of the spellings that it leaves open.
pub(super) fn alternatives(input: &Input) -> Vec<Input> {
    let mut all = Vec::new();
    if !input.decimal_comma && !input.thousands {
        all.extend([false, true].map(|decimal_comma| Input { decimal_comma, thousands: true, ..input.clone() }));
    }
    if input.date_formats.is_empty() {
        let with_times =
            |dates: &[&str]| dates.iter().flat_map(|date| TIMES.map(|time| format!("{date}{time}"))).collect();
        all.extend(DATES.map(|dates| Input { date_formats: with_times(dates), ..input.clone() }));
    }
    all
}
