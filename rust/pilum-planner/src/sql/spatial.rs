//! The box functions, and the checks and folding that the rewrite applies to calls of them.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::DataType;
use datafusion_common::{DFSchemaRef, Result, ScalarValue, plan_err};
use datafusion_expr::expr::ScalarFunction;
use datafusion_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit};
use pilum_core::Error;
use pilum_core::geo::{Box2D, Boxes, Relation, corner_fields, is_geometry};

use super::context::{is_constant, simplify, type_of};
use super::literal::to_float;
use super::{external, plain};

/// One of the box functions.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) enum BoxFunction {
    /// `ST_MakeBox2D(xmin, ymin, xmax, ymax)`.
    Make,
    /// `ST_Box2D(wkb)`, with what its argument is called in errors.
    OfGeometry(String),
    /// `ST_BoxIntersects(a, b)` or `ST_BoxContains(a, b)`.
    Relate(Relation),
}

impl BoxFunction {
    pub(super) fn all() -> Vec<Arc<ScalarUDF>> {
        let all = [
            Self::Make,
            Self::OfGeometry(String::new()),
            Self::Relate(Relation::Intersects),
            Self::Relate(Relation::Contains),
        ];
        all.map(|function| Arc::new(function.into())).into()
    }

    /// The box function that `expr` calls, and its arguments.
    pub fn of(expr: &Expr) -> Option<(&Self, &[Expr])> {
        let Expr::ScalarFunction(call) = expr else { return None };
        Some((call.func.inner().downcast_ref()?, &call.args))
    }

    fn evaluate(&self, args: &[ArrayRef]) -> pilum_core::Result<ArrayRef> {
        Ok(match (self, args) {
            (Self::Make, [xmin, ymin, xmax, ymax]) => {
                Arc::new(Boxes::from_corners([xmin, ymin, xmax, ymax])?.into_array())
            }
            (Self::OfGeometry(name), [wkb]) => Arc::new(boxes_of_geometries(name, &plain(wkb)?, None)?.into_array()),
            (Self::Relate(relation), [a, b]) => {
                let (a, b) = (Boxes::of(&plain(a)?)?, Boxes::of(&plain(b)?)?);
                let holds = BooleanBuffer::collect_bool(a.len(), |row| relation.holds(&a.value(row), &b.value(row)));
                Arc::new(BooleanArray::new(holds, NullBuffer::union(a.nulls(), b.nulls())))
            }
            _ => return Err(Error::invalid(format!("{} has the wrong number of arguments", self.name()))),
        })
    }
}

/// As [`Boxes::of_geometries`], with an error that names the column.
pub(crate) fn boxes_of_geometries(
    name: &str,
    wkb: &dyn Array,
    wanted: Option<&BooleanBuffer>,
) -> pilum_core::Result<Boxes> {
    Boxes::of_geometries(wkb, wanted)
        .map_err(|cause| Error::invalid(format!("cannot take the boxes of {name:?}: {cause}")))
}

impl ScalarUDFImpl for BoxFunction {
    fn name(&self) -> &str {
        match self {
            Self::Make => "st_makebox2d",
            Self::OfGeometry(_) => "st_box2d",
            Self::Relate(Relation::Intersects) => "st_boxintersects",
            Self::Relate(_) => "st_boxcontains",
        }
    }

    fn signature(&self) -> &Signature {
        static SIGNATURES: LazyLock<[Signature; 3]> =
            LazyLock::new(|| [4, 1, 2].map(|count| Signature::any(count, Volatility::Immutable)));
        &SIGNATURES[match self {
            Self::Make => 0,
            Self::OfGeometry(_) => 1,
            Self::Relate(_) => 2,
        }]
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(if matches!(self, Self::Relate(_)) { DataType::Boolean } else { Boxes::data_type() })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let args = call.args.iter().map(|arg| arg.to_array(call.number_rows)).collect::<Result<Vec<_>>>()?;
        self.evaluate(&args).map(ColumnarValue::Array).map_err(external)
    }
}

/// A box as a literal.
pub(crate) fn box_value(window: Box2D) -> ScalarValue {
    ScalarValue::Struct(Arc::new(Boxes::from(window).into_array()))
}

/// The box that a literal is, unless it is null.
pub(crate) fn window_of(expr: &Expr) -> Option<Box2D> {
    let ScalarValue::Struct(array) = expr.as_literal()? else { return None };
    let boxes = Boxes::of(&**array).ok()?;
    boxes.nulls().is_none_or(|nulls| nulls.is_valid(0)).then(|| boxes.value(0))
}

/// Checks the arguments of a call of `function`, and folds those that are constant. An inverted constant box is an error.
pub(super) fn rewrite(function: &BoxFunction, args: &[Expr], schema: &DFSchemaRef) -> Result<Expr> {
    let (count, wanted, fits): (_, _, fn(&DataType) -> bool) = match function {
        BoxFunction::Make => (4, "a number", DataType::is_numeric),
        BoxFunction::OfGeometry(_) => (1, "a geometry in WKB", is_geometry),
        BoxFunction::Relate(_) => (2, "a box: a struct with the float fields xmin, ymin, xmax and ymax", |given| {
            corner_fields(given).is_some()
        }),
    };
    if args.len() != count {
        return plan_err!("{} takes {count} arguments, not {}", function.name(), args.len());
    }

    let check = |arg: &Expr| match type_of(arg, schema)? {
        given if !fits(&given) && !given.is_null() => {
            let hint = if is_geometry(&given) && count == 2 { "; wrap a geometry in ST_Box2D" } else { "" };
            plan_err!(
                "{} needs {wanted}, but {:.80} is {given}{hint}",
                function.name(),
                arg.human_display().to_string()
            )
        }
        _ if is_constant(arg) && arg.as_literal().is_none() => simplify(arg.clone(), schema),
        _ => Ok(arg.clone()),
    };
    let mut args = args.iter().map(check).collect::<Result<Vec<_>>>()?;

    let validate = |window: Box2D| Box2D::new(window.xmin, window.ymin, window.xmax, window.ymax).map_err(external);
    let function = match function {
        BoxFunction::Make => {
            let numbers: Vec<_> = args.iter().map(|arg| arg.as_literal().and_then(to_float)).collect();
            if let [Some(xmin), Some(ymin), Some(xmax), Some(ymax)] = numbers[..] {
                return Ok(lit(box_value(validate([xmin, ymin, xmax, ymax].into())?)));
            }
            for (arg, number) in args.iter_mut().zip(numbers) {
                if let Some(number) = number {
                    *arg = lit(number);
                }
            }
            BoxFunction::Make
        }
        BoxFunction::OfGeometry(_) if is_constant(&args[0]) => BoxFunction::OfGeometry("a constant".into()),
        BoxFunction::OfGeometry(_) => BoxFunction::OfGeometry(args[0].human_display().to_string()),
        BoxFunction::Relate(relation) => {
            args.iter().filter_map(window_of).try_for_each(|window| validate(window).map(drop))?;
            BoxFunction::Relate(*relation)
        }
    };
    Ok(Expr::ScalarFunction(ScalarFunction::new_udf(Arc::new(function.into()), args)))
}
