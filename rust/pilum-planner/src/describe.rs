//! Filters as text for people, with their literals as they were fitted.

use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use pilum_core::geo::{BoxPredicate, Relation};
use pilum_core::types::item_type;
use pilum_core::value::{Key, KeyPredicate, KeyRange, KeySet, KeyType, value_of};
use pilum_core::{FieldTree, LabelPredicate, Predicate};

use crate::filter::Source;
use crate::{Filter, Leaf};

/// Longer lists are cut short.
const SHOWN: usize = 8;

impl Filter {
    /// The filter in the manner of SQL.
    pub fn describe(&self, fields: &FieldTree) -> String {
        let nested = |part: &Self| format!("({})", part.describe(fields));
        match self {
            Self::Constant(value) => value.to_string(),
            Self::Leaf(leaf) => leaf.describe(fields),
            Self::Residual(expression) => expression.to_string(),
            Self::And(parts) => list(parts.iter().map(nested), " AND "),
            Self::Or(parts) => list(parts.iter().map(nested), " OR "),
        }
    }
}

impl Leaf {
    /// The leaf in the manner of SQL.
    pub fn describe(&self, fields: &FieldTree) -> String {
        let name = &fields[self.column].name;
        let predicate = match &self.predicate {
            _ if let Source::Json { shown, .. } = &self.source => return shown.clone(),
            _ if let Source::Expression(expression) = &self.source => return expression.to_string(),
            Predicate::Keys(rows) if let Source::Row { key, .. } = &self.source => {
                let listed = rows.keys.ranges().iter().map(|row| key.describe_key(&row.start, fields));
                return format!("{} IN ({})", key.describe(fields), list(listed, ", "));
            }
            Predicate::Substrings(parts) => return format!("{name} holds {parts:?}"),
            Predicate::Tokens(tokens) => return format!("contains_tokens({name}, '{}')", tokens.join(" ")),
            Predicate::Labels(labels) => {
                return describe_labels(
                    name,
                    labels,
                    item_type(fields[self.column].plain.data_type()).unwrap_or(&DataType::Null),
                );
            }
            Predicate::Keys(keys) => keys,
            Predicate::Boxes(boxes) => return self.describe_boxes(boxes, fields),
        };
        describe_predicate(name, predicate, fields[self.column].plain.data_type())
    }

    fn describe_boxes(&self, predicate: &BoxPredicate, fields: &FieldTree) -> String {
        let stored = match &self.source {
            Source::Geometry(name) => format!("ST_Box2D({name})"),
            Source::Corners(corners) if corners[0] == self.column => {
                format!("ST_MakeBox2D({})", corners.map(|corner| &fields[corner].name[..]).join(", "))
            }
            _ => fields[self.column].name.clone(),
        };
        let window = format!("ST_MakeBox2D{}", predicate.window);
        let call = match predicate.relation {
            Relation::Intersects => format!("ST_BoxIntersects({stored}, {window})"),
            Relation::Contains => format!("ST_BoxContains({stored}, {window})"),
            Relation::Within => format!("ST_BoxContains({window}, {stored})"),
        };
        outcome(call, predicate)
    }

    /// For a box predicate, the conditions that statistics prune by.
    pub(crate) fn describe_pruning(&self, fields: &FieldTree) -> Option<String> {
        let predicate = self.predicate.boxes()?;
        let inequalities = |corners: &[usize], relation: Relation| {
            let limit = |(corner, (least, most)): (&usize, (f64, f64))| match &fields[*corner].name {
                name if most == f64::INFINITY && least != f64::NEG_INFINITY => format!("{name} >= {least}"),
                name => format!("{name} <= {most}"),
            };
            Vec::from_iter(corners.iter().zip(relation.limits(&predicate.window)).map(limit)).join(" AND ")
        };
        let native = "the geospatial statistics of row groups";
        Some(match (&self.source, &self.implied) {
            (Source::Corners(corners), _) if predicate.is_positive() => inequalities(corners, predicate.relation),
            (Source::Corners(corners), _) => {
                outcome(format!("({})", inequalities(corners, predicate.relation)), predicate)
            }
            (_, Some(covering)) => {
                let corners = Vec::from_iter(covering.filter.leaves().iter().map(|leaf| leaf.column));
                format!("{}, and {native}", inequalities(&corners, Relation::Intersects))
            }
            (_, None) => predicate.is_positive().then(|| native.into())?,
        })
    }
}

fn outcome(condition: String, predicate: &BoxPredicate) -> String {
    match (predicate.negated, predicate.null) {
        (false, false) => condition,
        (true, false) => format!("NOT {condition}"),
        (false, true) => format!("{condition} IS NOT FALSE"),
        (true, true) => format!("{condition} IS NOT TRUE"),
    }
}

pub(crate) fn describe_predicate(
    name: &str,
    KeyPredicate { keys, null }: &KeyPredicate,
    data_type: &DataType,
) -> String {
    let values = describe_keys(name, keys, data_type);
    match (keys.ranges(), null) {
        ([], _) => format!("{name} IS NULL"),
        (_, true) => format!("{values} OR {name} IS NULL"),
        (_, false) => values,
    }
}

pub(crate) fn describe_labels(name: &str, labels: &LabelPredicate, item_type: &DataType) -> String {
    let any = |keys: &KeySet| {
        format!("array_has_any({name}, [{}])", list(keys.ranges().iter().map(|key| value(&key.start, item_type)), ", "))
    };
    list(labels.0.iter().map(any), " AND ")
}

pub(crate) fn describe_keys(name: &str, keys: &KeySet, data_type: &DataType) -> String {
    let points = |keys: &KeySet| list(keys.ranges().iter().map(|point| value(&point.start, data_type)), ", ");
    // A key that ends in a zero byte stands for "just above" the key before it.
    let bound = |key: &Key, at: &str, above: &str| match key.split_last() {
        Some((0, before)) if key.len() % 8 == 1 || KeyType::of(data_type) == Some(KeyType::Bytes) => {
            format!("{name} {above} {}", value(before, data_type))
        }
        _ => format!("{name} {at} {}", value(key, data_type)),
    };
    let range = |range: &KeyRange| {
        let from = (!range.start.is_empty()).then(|| bound(&range.start, ">=", ">"));
        let bounds: Vec<_> = from.into_iter().chain(range.end.as_ref().map(|end| bound(end, "<", "<="))).collect();
        if range.is_point() { format!("{name} = {}", value(&range.start, data_type)) } else { bounds.join(" AND ") }
    };
    match keys.complement() {
        others if others.ranges().is_empty() => format!("{name} IS NOT NULL"),
        _ if keys.is_points() && keys.ranges().len() != 1 => format!("{name} IN ({})", points(keys)),
        others if others.is_points() => format!("{name} NOT IN ({})", points(&others)),
        _ => list(keys.ranges().iter().map(range), " OR "),
    }
}

pub(crate) fn list(items: impl ExactSizeIterator<Item = String>, separator: &str) -> String {
    let more = (items.len() > SHOWN).then(|| format!("… {} more", items.len() - SHOWN));
    items.take(SHOWN).chain(more).collect::<Vec<_>>().join(separator)
}

pub(crate) fn value(key: &[u8], data_type: &DataType) -> String {
    use DataType::*;
    // A literal need not be within the range of the column's own type.
    let widest = match data_type {
        _ if KeyType::of(data_type) == Some(KeyType::Bytes) => {
            return format!("'{}'", String::from_utf8_lossy(&key[..key.len().min(64)]).escape_debug());
        }
        Float16 | Float32 => &Float64,
        _ => data_type,
    };
    let shown = |data_type| array_value_to_string(&value_of(key, data_type)?, 0).ok();
    let text = shown(widest).or_else(|| shown(&Int64)).unwrap_or_default();
    text.strip_suffix(".0").filter(|_| *widest == Float64).unwrap_or(&text).into()
}
