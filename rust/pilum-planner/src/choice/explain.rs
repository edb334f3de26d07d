//! A choice as text for people.

use std::fmt::Write;

use pilum_core::FieldTree;
use pilum_core::units::counted;

use super::candidates::{Candidate, Status};
use super::{Choice, Probe};

impl Choice<'_> {
    /// For each leaf, the indexes that cover it, the one that was chosen, and why each other was passed over.
    ///
    /// With `box_pruning`, it shows what statistics prune a box predicate by.
    pub fn explain(&self, fields: &FieldTree, box_pruning: bool) -> String {
        let mut text = String::new();
        for (number, candidates) in self.leaves.iter().enumerate() {
            let chosen = self.serving(&self.chosen, number);
            let outcome = chosen.map_or("scan".into(), |probe| format!("search {}", self.table[probe.index].name));
            _ = writeln!(text, "  {}: {outcome}", candidates.leaf.describe(fields));
            if let Some(conditions) = candidates.leaf.describe_pruning(fields).filter(|_| box_pruning) {
                _ = writeln!(text, "    prunes by {conditions}");
            }
            for candidate in &candidates.indexes {
                let entry = &self.table[candidate.index];
                let reason = self.reason(number, candidate, chosen, fields);
                _ = writeln!(text, "    {} {}: {reason}", entry.kind.name(), entry.name);
            }
        }
        text
    }

    fn reason(&self, leaf: usize, candidate: &Candidate, chosen: Option<Probe>, fields: &FieldTree) -> String {
        let probe = Probe { leaf, index: candidate.index };
        let rival = match chosen {
            Some(chosen) => format!("{} costs less", self.table[chosen.index].name),
            None if self.scan_won || self.chosen.is_empty() => "a scan costs less".into(),
            None => "checking the rows that are left costs less".into(),
        };
        match candidate.status {
            Status::Off => "passed over, indexes are turned off".into(),
            Status::Ignored => "passed over, ignored by request".into(),
            Status::Incapable => "passed over, cannot serve this operator".into(),
            Status::NotFirst => self.reason_of_later_column(probe, chosen, fields),
            Status::Unneeded => "passed over, another side of the OR has no index".into(),
            Status::AtLeast(cost, _) => format!("passed over, {rival} (at least {:.0} µs)", cost / 1e3),
            Status::Estimated { rows, cost, .. } if self.chosen.contains(&probe) => {
                let stored =
                    Vec::from_iter(self.stored_columns(probe).into_iter().map(|column| &fields[column].name[..]));
                let gives =
                    if stored.is_empty() { String::new() } else { format!(", and gives {}", stored.join(", ")) };
                format!("chosen ({}){gives}", estimate(rows, cost))
            }
            Status::Estimated { rows, cost, .. } => format!("passed over, {rival} ({})", estimate(rows, cost)),
        }
    }

    /// A composite index is weighed with the leaf on its first column.
    fn reason_of_later_column(&self, probe: Probe, chosen: Option<Probe>, fields: &FieldTree) -> String {
        let entry = &self.table[probe.index];
        let first = &fields[entry.column].name;
        let serves = |other: &Candidate| {
            other.index == probe.index && other.lookup.leaves.len() > 1 && other.lookup.leaves.contains(&probe.leaf)
        };
        if chosen.is_some_and(|chosen| chosen.index == probe.index) {
            format!("chosen together with {first}")
        } else if self.leaves.iter().flat_map(|candidates| &candidates.indexes).any(serves) {
            format!("passed over together with {first}")
        } else {
            let key = entry.key.as_ref().map(|key| key.describe(fields)).unwrap_or_default();
            format!("passed over, needs an equality or a short IN on each earlier column of {key}")
        }
    }
}

fn estimate(rows: u64, nanoseconds: f64) -> String {
    format!("estimated {}, {:.0} µs", counted(rows, "row"), nanoseconds / 1e3)
}
