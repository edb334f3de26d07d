//! Runtime filters: what a join's build side lets its probe side be, as conditions for the scan's planner.
//!
//! DataFusion decides where a join's filter is sound, and fills it in. Here it becomes bounds, and with them an `IN` set
//! or a bloom filter. Each passes at least the rows that DataFusion's does.

mod allowed;
mod bloom;

use std::collections::{BTreeMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::Column;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, lit};
use datafusion::physical_expr::PhysicalExpr;
use pilum_planner::sql::row;

use self::allowed::{Allowed, Values};
use self::bloom::BloomFilter;
use crate::Options;

/// The runtime filters of one scan.
#[derive(Default)]
pub(crate) struct RuntimeFilters {
    conditions: Vec<Expr>,
    min_max: bool,
    in_set: bool,
    blooms: Vec<BloomFilter>,
}

impl RuntimeFilters {
    /// Adds what can be used of a join's completed `filter` on the columns of `schema`.
    pub fn add(&mut self, filter: &Arc<dyn PhysicalExpr>, schema: &Schema, options: &Options) -> Result<()> {
        let Allowed::Columns(columns) = Allowed::by(filter, schema) else {
            self.conditions.push(lit(false));
            return Ok(());
        };
        self.conditions.extend(rows_among(&columns, schema, options.in_filter_threshold));
        for (column, Values { min, max, keys, null, .. }) in columns {
            let field = schema.field(column);
            let subject = Expr::Column(Column::new_unqualified(field.name()));
            let mut parts = Vec::from_iter(min.map(|min| subject.clone().gt_eq(lit(min))));
            parts.extend(max.map(|max| subject.clone().lt_eq(lit(max))));
            self.min_max |= !parts.is_empty();

            match keys {
                Some(keys) if let Some(distinct) = distinct_below(&keys, options.in_filter_threshold) => {
                    self.in_set = true;
                    parts.push(subject.clone().in_list(distinct.into_iter().map(lit).collect(), false));
                }
                Some(keys) => {
                    let bloom = BloomFilter::new(keys, field.data_type(), options.bloom_filter_fpp)?;
                    parts.push(bloom.test(subject.clone()));
                    self.blooms.push(bloom);
                }
                None => {}
            }
            self.conditions
                .extend(parts.into_iter().map(|part| if null { part.or(subject.clone().is_null()) } else { part }));
        }
        Ok(())
    }

    pub fn take_conditions(&mut self) -> Vec<Expr> {
        std::mem::take(&mut self.conditions)
    }

    /// The kinds that the scan has evaluated. A bloom filter is not, if the rest of the filter left it no rows.
    pub fn applied(&self) -> Vec<String> {
        let kinds =
            [("min_max", self.min_max), ("in", self.in_set), ("bloom", self.blooms.iter().any(BloomFilter::was_used))];
        kinds.into_iter().filter(|(_, applied)| *applied).map(|(kind, _)| kind.into()).collect()
    }
}

/// For a join on several keys, `(a, b) IN (…)`, which a composite index serves. There is none if the rows reach `threshold`.
fn rows_among(columns: &BTreeMap<usize, Values>, schema: &Schema, threshold: usize) -> Option<Expr> {
    let listed = columns.iter().filter(|(_, values)| values.are_rows && !values.null);
    let (columns, keys): (Vec<usize>, Vec<_>) =
        listed.filter_map(|(column, values)| Some((column, values.keys.as_ref()?))).unzip();
    let [first, _, ..] = &keys[..] else { return None };

    let rows =
        Vec::from_iter((0..first.len()).map(|row| keys.iter().map(|keys| keys.get(row)).collect::<Option<Vec<_>>>()));
    let rows: Vec<_> = distinct_below(&rows, threshold)?.into_iter().collect::<Option<_>>()?;
    let subject = columns.into_iter().map(|column| Expr::Column(Column::new_unqualified(schema.field(column).name())));
    let rows = rows.into_iter().map(|values| row(values.into_iter().cloned().map(lit).collect()));
    Some(row(subject.collect()).in_list(rows.collect(), false))
}

/// The distinct `keys`, unless they reach `threshold`.
fn distinct_below<T: Clone + Eq + Hash>(keys: &[T], threshold: usize) -> Option<Vec<T>> {
    let mut distinct = HashSet::new();
    for key in keys {
        if distinct.insert(key) && distinct.len() >= threshold {
            return None;
        }
    }
    Some(distinct.into_iter().cloned().collect())
}
