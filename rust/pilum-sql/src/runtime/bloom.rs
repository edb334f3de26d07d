use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::{Array, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use lance_core::utils::bloomfilter::sbbf::Sbbf;
use pilum::Error;
use pilum_core::types::plain_type;
use pilum_core::value::{Sieve, for_each_key, mask_of, words};
use twox_hash::XxHash3_64;

use crate::errors::to_datafusion;

/// If more than three quarters of the rows have passed a filter after this many, the rest pass it untested.
const TRIAL_ROWS: usize = 64 << 10;
/// Numbers within this span are kept as a bitmap, which then takes at most a MiB.
const MOST_CLOSE_SPAN: u64 = 8 << 20;

/// A join's keys as a bloom filter, which is a function of one column. Clones share the filter.
#[derive(Clone)]
pub(super) struct BloomFilter(Arc<Shared>);

struct Shared {
    filter: Keys,
    signature: Signature,
    tested: AtomicUsize,
    passed: AtomicUsize,
}

enum Keys {
    /// Numbers that lie close together need no hashing, and pass no others.
    Close(Sieve),
    Hashed(Sbbf),
}

impl Keys {
    fn new(keys: &dyn Array, fpp: f64) -> Result<Self> {
        if let Some(words) = words(keys)
            && let Some((least, most)) = words.iter().min().zip(words.iter().max())
            && most - least < MOST_CLOSE_SPAN
        {
            return Ok(Self::Close(Sieve::new(words.iter().map(|&word| (word, word)), MOST_CLOSE_SPAN)));
        }
        let mut filter =
            Sbbf::with_ndv_fpp(keys.len() as u64, fpp).map_err(|cause| to_datafusion(Error::invalid(cause)))?;
        hashes(keys)?.into_iter().for_each(|hash| filter.insert_hash(hash));
        Ok(Self::Hashed(filter))
    }

    fn test(&self, values: &dyn Array) -> Result<BooleanBuffer> {
        Ok(match self {
            Self::Close(sieve) if let Some(words) = words(values) => mask_of(&words, |word| sieve.passes(word)),
            Self::Close(_) => BooleanBuffer::new_set(values.len()),
            Self::Hashed(filter) => mask_of(&hashes(values)?, |hash| filter.check_hash(hash)),
        })
    }
}

impl BloomFilter {
    /// A filter for a column of `data_type` that passes `keys`, and at most a share `fpp` of other values.
    pub fn new(keys: Vec<ScalarValue>, data_type: &DataType, fpp: f64) -> Result<Self> {
        // A key that the column's type cannot hold matches nothing, so it may become a null or some other key.
        let keys = arrow::compute::cast(&ScalarValue::iter_to_array(keys)?, &plain_type(data_type))?;
        let filter = Keys::new(&keys, fpp)?;
        let signature = Signature::any(1, Volatility::Stable);
        Ok(Self(Arc::new(Shared { filter, signature, tested: 0.into(), passed: 0.into() })))
    }

    pub fn test(&self, column: Expr) -> Expr {
        ScalarUDF::from(self.clone()).call(vec![column])
    }

    pub fn was_used(&self) -> bool {
        self.0.tested.load(Relaxed) > 0
    }
}

/// A hash of each value's key. That of a null is arbitrary.
fn hashes(values: &dyn Array) -> Result<Vec<u64>> {
    if let Some(words) = words(values) {
        return Ok(words.into_iter().map(|word| XxHash3_64::oneshot(&word.to_le_bytes())).collect());
    }
    let mut hashes = Vec::with_capacity(values.len());
    for_each_key(values, |key| hashes.push(XxHash3_64::oneshot(key.unwrap_or_default()))).map_err(to_datafusion)?;
    Ok(hashes)
}

impl ScalarUDFImpl for BloomFilter {
    fn name(&self) -> &str {
        "bloom_filter"
    }

    fn signature(&self) -> &Signature {
        &self.0.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let Shared { filter, tested, passed, .. } = &*self.0;
        if tested.load(Relaxed) >= TRIAL_ROWS && passed.load(Relaxed) > tested.load(Relaxed) / 4 * 3 {
            return Ok(ColumnarValue::Scalar(true.into()));
        }
        let values = call.args[0].to_array(call.number_rows)?;
        let found = BooleanArray::new(filter.test(&values)?, values.logical_nulls());
        tested.fetch_add(found.len(), Relaxed);
        passed.fetch_add(found.true_count(), Relaxed);
        Ok(ColumnarValue::Array(Arc::new(found)))
    }
}

impl PartialEq for BloomFilter {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for BloomFilter {}

impl Hash for BloomFilter {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl std::fmt::Debug for BloomFilter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}
