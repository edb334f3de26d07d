use arrow::datatypes::DataType;
use parquet::basic::Compression;
use pilum_core::store::Counters;
use pilum_core::{Error, Result, RowRanges};
use pilum_parquet::ReadPath;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::samples::*;

async fn read_both_ways(file: &[u8]) -> Result<()> {
    let (reader, counters) = (open(file).await?, Counters::default());
    let rows = &RowRanges::from_iter([3..4, 60..130]) & &(0..reader.num_rows()).into();
    let [sparse, dense] = [ReadPath::Sparse, ReadPath::Dense].map(|path| reader.clone().with_path(path));
    let columns = reader.fields().roots();
    sparse.read(&rows, columns, &counters).await.and(dense.read(&rows, columns, &counters).await).map(drop)
}

#[tokio::test]
async fn changed_bytes_are_refused_or_read_but_never_panic() {
    let random = &mut StdRng::seed_from_u64(3);
    let mut refused = 0;
    for data_type in
        [DataType::Int64, DataType::Utf8, DataType::Boolean, DataType::Decimal128(30, 4), repeated_types().remove(0)]
    {
        for encoding in ENCODINGS {
            let (version, page_index) = (VERSIONS[random.random_range(0..2)], random.random());
            let style = Style { encoding, version, codec: Compression::UNCOMPRESSED, page_index, page_rows: 30 };
            let whole = write(&column(&data_type, 130, 0.3, random), true, style);
            for _ in 0..60 {
                let mut file = whole.to_vec();
                file[random.random_range(0..whole.len())] = random.random();
                if let Err(error) = read_both_ways(&file).await {
                    assert!(
                        matches!(error, Error::CorruptData { .. }) && error.to_string().contains("file.parquet"),
                        "{error}"
                    );
                    refused += 1;
                }
            }
        }
    }
    assert!(refused > 100);
}
