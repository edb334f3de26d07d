use datafusion::error::DataFusionError;
use pilum::Error;

pub(crate) fn to_datafusion(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// A scan's own error comes back as it was. Anything else that DataFusion refuses lies in the query.
pub(crate) fn to_pilum(error: DataFusionError) -> Error {
    match error.find_root() {
        DataFusionError::External(cause) if let Some(ours) = cause.downcast_ref::<Error>() => ours.clone(),
        DataFusionError::IoError(cause) => Error::spill_failed(cause.to_string()),
        DataFusionError::ResourcesExhausted(cause) => {
            Error::invalid(format!("the query needs more memory than the limit allows; raise memory_limit ({cause})"))
        }
        DataFusionError::NotImplemented(what) => {
            Error::Unsupported(format!("the query uses something unsupported: {what}"))
        }
        other => Error::invalid(other.message()),
    }
}
