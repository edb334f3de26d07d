use std::path::Path;

use arrow::array::{AsArray, RecordBatch, RecordBatchIterator};
use arrow::datatypes::Int64Type;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use pilum::{Dataset, Scanner, WriteBuilder};

pub fn uri(path: &Path) -> &str {
    path.to_str().unwrap()
}

pub async fn write(options: WriteBuilder, batch: RecordBatch) -> Dataset {
    options.execute(RecordBatchIterator::new([Ok(batch.clone())], batch.schema())).await.unwrap()
}

/// Writes a file as another program would.
pub fn write_foreign(path: &Path, batch: &RecordBatch, properties: WriterProperties) {
    let mut writer =
        ArrowWriter::try_new(std::fs::File::create(path).unwrap(), batch.schema(), Some(properties)).unwrap();
    writer.write(batch).unwrap();
    writer.close().unwrap();
}

pub fn ids_of(batches: &[RecordBatch]) -> Vec<i64> {
    batches.iter().flat_map(|batch| batch["id"].as_primitive::<Int64Type>().values().to_vec()).collect()
}

pub async fn ids(scanner: &Scanner) -> Vec<i64> {
    ids_of(&scanner.clone().columns(["id"]).to_batches().await.unwrap())
}
