//! The JSON functions that look at a whole value, be it an object or an array. No index serves them.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion_common::{Result, plan_err};
use datafusion_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};

use super::external;
use crate::JsonPath;
use crate::json::{compact, is_item, items};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum JsonTextFunction {
    Get,
    Extract,
    ArrayLength,
    ArrayContains,
}

impl JsonTextFunction {
    pub fn all() -> Vec<Arc<ScalarUDF>> {
        [Self::Get, Self::Extract, Self::ArrayLength, Self::ArrayContains].map(|each| Arc::new(each.into())).into()
    }
}

impl ScalarUDFImpl for JsonTextFunction {
    fn name(&self) -> &str {
        match self {
            Self::Get => "json_get",
            Self::Extract => "json_extract",
            Self::ArrayLength => "json_array_length",
            Self::ArrayContains => "json_array_contains",
        }
    }

    fn signature(&self) -> &Signature {
        static SIGNATURE: LazyLock<Signature> = LazyLock::new(|| Signature::variadic_any(Volatility::Immutable));
        &SIGNATURE
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        let (count, last) = if *self == Self::ArrayContains { (3, ", and a value") } else { (2, "") };
        let is_text = |each: &DataType| each.is_null() || pilum_core::types::plain_type(each).is_string();
        if given.len() != count || !given[..2].iter().all(is_text) {
            return plan_err!("{} takes JSON text and a path such as 'a.b[0]'{last}", self.name());
        }
        Ok(match self {
            Self::Get | Self::Extract => DataType::Utf8,
            Self::ArrayLength => DataType::Int64,
            Self::ArrayContains => DataType::Boolean,
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let ColumnarValue::Scalar(path) = &call.args[1] else {
            return plan_err!("the path of {} must be constant text", self.name());
        };
        let path = JsonPath::parse(path.try_as_str().flatten().unwrap_or_default()).map_err(external)?;
        let as_text = |argument: usize| {
            Ok::<_, datafusion_common::DataFusionError>(cast(
                &call.args[argument].to_array(call.number_rows)?,
                &DataType::LargeUtf8,
            )?)
        };
        let documents = as_text(0)?;
        let documents = documents.as_string::<i64>().iter();

        let values: ArrayRef = match self {
            Self::Get | Self::Extract => {
                Arc::new(StringArray::from_iter(documents.map(|document| path.text_in(document?)?.map(compact))))
            }
            Self::ArrayLength => {
                let length = |document: Option<&str>| Some(items(path.text_in(document?)??)?.len() as i64);
                Arc::new(Int64Array::from_iter(documents.map(length)))
            }
            Self::ArrayContains => {
                let contains = |(document, wanted): (Option<&str>, Option<&str>)| {
                    let held = path.text_in(document?)?.and_then(items).unwrap_or_default();
                    let wanted = wanted?;
                    Some(held.into_iter().any(|item| is_item(item, wanted)))
                };
                Arc::new(BooleanArray::from_iter(documents.zip(as_text(2)?.as_string::<i64>()).map(contains)))
            }
        };
        Ok(ColumnarValue::Array(values))
    }
}
