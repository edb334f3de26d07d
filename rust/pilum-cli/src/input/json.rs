//! JSON Lines are read twice: once for the columns and their types, and once for the values.

use std::collections::{BTreeMap, HashMap};
use std::io::BufRead;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::json::reader::{ReaderBuilder, infer_json_schema_from_iterator};
use pilum::{Error, Result, cast_without_loss};
use pilum_core::types::{item_type, map_type, with_type};
use serde_json::Value;

use super::{each, named, unreadable};
use crate::arguments::Input;
use crate::output::Rows;

/// What the lines show of one column.
struct Seen {
    /// The row in which the column first appears, and its offset in that line. Columns are ordered by this.
    place: (u64, usize),
    /// Whole numbers that a double would round: the first one at each path of nested keys.
    long: BTreeMap<Vec<String>, String>,
}

impl Seen {
    fn note_long_integers(&mut self, value: &Value, path: &mut Vec<String>) {
        match value {
            Value::Number(number) if number.as_i128().is_some_and(|whole| whole.unsigned_abs() > 1 << 53) => {
                self.long.entry(path.clone()).or_insert_with(|| number.to_string());
            }
            Value::Array(items) => items.iter().for_each(|item| self.note_long_integers(item, path)),
            Value::Object(members) => {
                for (key, member) in members {
                    path.push(key.clone());
                    self.note_long_integers(member, path);
                    path.pop();
                }
            }
            _ => {}
        }
    }
}

/// Whether `data_type` holds floats at a `path` of struct fields, in lists or not.
fn is_float_at(data_type: &DataType, path: &[String]) -> bool {
    if let Some(items) = item_type(data_type) {
        return is_float_at(items, path);
    }
    match (data_type, path) {
        (DataType::Struct(fields), [key, rest @ ..]) => {
            fields.find(key).is_some_and(|(_, field)| is_float_at(field.data_type(), rest))
        }
        _ => data_type.is_floating(),
    }
}

/// The objects of one file, each with its line.
fn objects(input: &Input, path: &str) -> Result<impl Iterator<Item = Result<(Value, String)>>> {
    let parse = move |(number, line): (u64, std::io::Result<String>)| {
        let line =
            line.map_err(|cause| unreadable(path, format!("{cause}; give its --encoding, such as windows-1252")))?;
        let fault = |cause: String| {
            unreadable(path, format!("it must have one JSON object on each line, but line {number} {cause}"))
        };
        match serde_json::from_str(&line) {
            Ok(object @ Value::Object(_)) => Ok((object, line)),
            Ok(_) => Err(fault("has another value".into())),
            Err(_) if line.contains("NaN") || line.contains("Infinity") => {
                Err(fault("is malformed; JSON has no NaN or Infinity, so write null".into()))
            }
            Err(cause) => Err(fault(format!("is malformed at column {}", cause.column()))),
        }
    };
    Ok((1..)
        .zip(input.text(path)?.lines())
        .filter(|(_, line)| !line.as_ref().is_ok_and(|line| line.trim().is_empty()))
        .map(parse))
}

pub(super) fn read(input: Input, sources: Vec<String>, existing: Option<SchemaRef>) -> Result<Rows> {
    let mut seen = HashMap::<String, Seen>::new();
    let mut rows = 0;
    let mut failure = None;
    let lines = sources.iter().map(|path| objects(&input, path)).collect::<Result<Vec<_>>>()?.into_iter().flatten();
    let values = lines.map_while(|line| line.map_err(|cause| failure = Some(cause)).ok()).map(|(object, line)| {
        for (name, value) in object.as_object().into_iter().flatten() {
            let place = || (rows, line.find(&Value::from(&name[..]).to_string()).unwrap_or(usize::MAX));
            let column = seen.entry(name.clone()).or_insert_with(|| Seen { place: place(), long: BTreeMap::new() });
            column.note_long_integers(value, &mut Vec::new());
        }
        rows += 1;
        Ok(object)
    });

    let inferred = infer_json_schema_from_iterator(values)
        .map_err(|cause| unreadable(&sources.join(", "), format!("{:.400}", cause.to_string())));
    let mut fields = failure.map_or(inferred, Err)?.fields().to_vec();
    fields.sort_by_key(|field| seen[field.name()].place);

    for field in fields.iter().filter(|field| input.given_type(field.name(), existing.as_ref()).is_none()) {
        let name = field.name();
        if let Some((_, long)) = seen[name].long.iter().find(|(path, _)| is_float_at(field.data_type(), path)) {
            return Err(Error::invalid(format!(
                "column {name:?} has {long}, which a float would round; give its --type, such as uint64, text or float64"
            )));
        }
    }

    let schema = input.with_given_types(&Schema::new(fields), existing.as_ref())?;
    let as_read = schema.fields().iter().map(|field| with_type(field, read_as(field.data_type())));
    let as_read = Arc::new(Schema::new(Vec::from_iter(as_read)));
    let input = Arc::new(input);
    Ok(each(schema.clone(), Some(rows), sources, move |path| {
        let reader = ReaderBuilder::new(as_read.clone()).with_coerce_primitive(true).build(input.text(path)?)?;
        let batches = named(reader, path);
        let (input, schema, path) = (input.clone(), schema.clone(), path.to_owned());
        Ok(Box::new(batches.map(move |batch| {
            let convert = |(array, field): (&ArrayRef, &Arc<Field>)| {
                let values = converted(&input, array, field.data_type());
                values.map_err(|cause| unreadable(&path, format!("in column {:?}, {cause}", field.name())))
            };
            let columns = batch?.columns().iter().zip(schema.fields()).map(convert).collect::<Result<_>>()?;
            Ok(RecordBatch::try_new(schema.clone(), columns)?)
        })))
    }))
}

/// Arrow's reader would cut values to fit most types, so those are read as text or as doubles, at any depth.
fn read_as(data_type: &DataType) -> DataType {
    map_type(data_type, &|inner| match inner {
        _ if inner.is_floating() => DataType::Float64,
        DataType::Duration(_) | DataType::Interval(_) => inner,
        _ if inner.is_numeric() || inner.is_temporal() => DataType::Utf8,
        _ => inner,
    })
}

fn converted(input: &Input, read: &ArrayRef, wanted: &DataType) -> Result<ArrayRef, String> {
    let cast = |array: &ArrayRef| cast_without_loss(array, wanted).map_err(|cause| cause.to_string());
    match read.as_string_opt() {
        _ if read.data_type() == wanted => Ok(read.clone()),
        Some(texts) if wanted.is_numeric() => input.convert(texts, wanted),
        // A time may be given as a count of its unit.
        Some(_) => cast_without_loss(read, &DataType::Int64).map_or_else(|_| cast(read), |counts| cast(&counts)),
        None => cast(read),
    }
}
