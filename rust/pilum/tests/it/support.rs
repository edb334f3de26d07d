use std::path::Path;

use arrow::array::{AsArray, RecordBatch, RecordBatchIterator};
use arrow::datatypes::Int64Type;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use pilum::{AdoptBuilder, Dataset, Scanner, WriteBuilder, WriteMode};

pub fn uri(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// The path of a dataset in `tests/fixtures`.
pub fn stored(name: &str) -> String {
    format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// Where to build a fixture: in `folder`, or at `PILUM_NEW_FIXTURE` followed by `suffix` if it is to be stored.
pub fn new_fixture(folder: &Path, suffix: &str) -> String {
    std::env::var("PILUM_NEW_FIXTURE").map_or_else(|_| uri(folder).into(), |place| place + suffix)
}

pub async fn write(options: WriteBuilder, batch: RecordBatch) -> Dataset {
    options.execute(RecordBatchIterator::new([Ok(batch.clone())], batch.schema())).await.unwrap()
}

/// Writes a file as another program would.
fn write_foreign(path: &Path, batch: &RecordBatch, properties: WriterProperties) {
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

/// Appends `batch`: written by Pilum, or adopted from a file with these statistics.
pub async fn append(folder: &Path, batch: RecordBatch, foreign: Option<EnabledStatistics>) -> Dataset {
    let (dataset, source) =
        (folder.join("dataset"), folder.join(format!("{}.parquet", folder.read_dir().unwrap().count())));
    let Some(statistics) = foreign else {
        return write(
            WriteBuilder::new(uri(&dataset)).mode(WriteMode::Append).page_size(64).max_rows_per_file(1500),
            batch,
        )
        .await;
    };
    let properties = WriterProperties::builder()
        .set_statistics_enabled(statistics)
        .set_offset_index_disabled(statistics != EnabledStatistics::Page)
        .set_max_row_group_row_count(Some(batch.num_rows().div_ceil(4)))
        .set_write_batch_size(25)
        .set_data_page_row_count_limit(25);
    write_foreign(&source, &batch, properties.build());
    AdoptBuilder::new(uri(&dataset)).mode(WriteMode::Append).execute(&[uri(&source)]).await.unwrap()
}
