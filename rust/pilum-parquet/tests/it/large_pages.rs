//! Other writers' large compressed pages, which are read only in part. That happens only in local files.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray};
use arrow::compute::filter;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::{WriterProperties, WriterVersion};
use pilum_core::RowRanges;
use pilum_core::store::{Counters, File, FileKind, Location};
use pilum_parquet::Reader;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tempfile::NamedTempFile;

use crate::samples::VERSIONS;

const ROWS: usize = 40_000;

fn numbers(nulls: f64, random: &mut StdRng) -> ArrayRef {
    Arc::new(Int64Array::from_iter(
        (0..ROWS).map(|_| (!random.random_bool(nulls)).then(|| random.random_range(0..1 << 20))),
    ))
}

/// Mostly short and compressible, with some that are empty, that repeat one letter, or that span several blocks.
fn texts(nulls: f64, random: &mut StdRng) -> ArrayRef {
    let text = |row: usize| {
        let value = match row % 9001 {
            7000 => (0..150_000).map(|_| random.random_range('a'..='z')).collect(),
            _ if row.is_multiple_of(50) => "x".repeat(random.random_range(0..90)),
            _ => format!("word {} of {}", random.random_range(0..100_000), row % 7),
        };
        (!random.random_bool(nulls)).then_some(value)
    };
    Arc::new(StringArray::from_iter((0..ROWS).map(text)))
}

/// A file with two pages of `array`.
fn write(array: &ArrayRef, codec: Compression, version: WriterVersion) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter_with_nullable([("x", array.clone(), true)]).unwrap();
    let properties = WriterProperties::builder()
        .set_writer_version(version)
        .set_compression(codec)
        .set_dictionary_enabled(false)
        .set_encoding(parquet::basic::Encoding::PLAIN)
        .set_data_page_size_limit(1 << 30)
        .set_data_page_row_count_limit(ROWS * 3 / 4);
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

async fn open(bytes: &[u8]) -> (NamedTempFile, Reader) {
    let saved = NamedTempFile::new().unwrap();
    std::fs::write(&saved, bytes).unwrap();
    let location = Location::parse(saved.path().to_str().unwrap()).unwrap();
    let file = File::new(location, bytes.len() as u64, FileKind::Data, &[]);
    (saved, Reader::open(file, Default::default(), &Counters::default()).await.unwrap())
}

/// Checks a read of `rows`, and returns how many bytes it took.
async fn check(reader: &Reader, array: &ArrayRef, rows: &RowRanges) -> u64 {
    let counters = Counters::default();
    let read = reader.read(rows, &[0], &counters).await.unwrap();
    let wanted = filter(array, &BooleanArray::new(rows.to_mask(0..array.len() as u64), None)).unwrap();
    assert!(*read[0] == *wanted, "{rows:?}");
    counters.get().data_bytes
}

#[tokio::test]
async fn reads_in_any_order_give_the_stored_values() {
    let random = &mut StdRng::seed_from_u64(0);
    for codec in [Compression::SNAPPY, Compression::ZSTD(Default::default())] {
        for (version, nulls) in VERSIONS.into_iter().flat_map(|version| [(version, 0.0), (version, 0.2)]) {
            for array in [numbers(nulls, random), texts(nulls, random)] {
                let (_saved, reader) = open(&write(&array, codec, version)).await;
                for reads in 0..25 {
                    let starts = Vec::from_iter((0..=reads % 5).map(|_| random.random_range(0..ROWS as u64 - 3)));
                    check(&reader, &array, &starts.into_iter().map(|start| start..start + 1 + start % 3).collect())
                        .await;
                }
                for row in [0, 6999, 7000, 7001, ROWS as u64 - 1] {
                    check(&reader, &array, &(row..row + 1).into()).await;
                }
            }
        }
    }
}

#[tokio::test]
async fn a_snappy_page_that_has_been_read_is_entered_near_the_wanted_row() {
    let array = texts(0.0, &mut StdRng::seed_from_u64(1));
    let (_saved, reader) = open(&write(&array, Compression::SNAPPY, VERSIONS[0])).await;

    let whole = check(&reader, &array, &(29_000..29_001).into()).await;
    assert!(check(&reader, &array, &(12_000..12_001).into()).await * 8 < whole);
}

#[tokio::test]
async fn a_snappy_page_whose_blocks_refer_to_each_other_is_read_all_the_same() {
    // Random numbers are stored as one literal for each block, after a tag and two bytes of length.
    let mut values = Vec::from_iter((0..ROWS).scan(StdRng::seed_from_u64(2), |random, _| Some(random.random::<i64>())));
    let mut bytes = write(&(Arc::new(Int64Array::from(values.clone())) as ArrayRef), Compression::SNAPPY, VERSIONS[0]);
    let full_block = [61 << 2, 0xff, 0xff];
    let second = (0..bytes.len()).find(|&at| bytes[at..].starts_with(&full_block) && at > 60_000).unwrap();

    // In as many bytes: a copy of the three bytes that lie 8,000 back, and a literal of the rest of the block.
    let is_value_at = |at: usize| values.iter().position(|value| bytes[at..].starts_with(&value.to_le_bytes()));
    let (shift, row) = (0..8).find_map(|shift| Some((shift, is_value_at(second + 3 + shift)?))).unwrap();
    bytes[second..second + 6].copy_from_slice(&[2 << 2 | 2, 0x40, 0x1f, 61 << 2, 0xfc, 0xff]);
    let mut plain = Vec::from_iter(values.iter().flat_map(|value| value.to_le_bytes()));
    let start = row * 8 - shift;
    plain.copy_within(start - 8000..start - 7997, start);
    values = plain.as_chunks().0.iter().copied().map(i64::from_le_bytes).collect();

    let (array, (_saved, reader)) = (Arc::new(Int64Array::from(values)) as ArrayRef, open(&bytes).await);
    for row in [29_000, row as u64, row as u64 - 1, row as u64 + 100] {
        check(&reader, &array, &(row..row + 1).into()).await;
    }
}

#[tokio::test]
async fn damage_in_a_large_page_never_panics() {
    let random = &mut StdRng::seed_from_u64(3);
    let sound = write(&texts(0.1, random), Compression::SNAPPY, VERSIONS[0]);
    let mut refused = 0;
    for _ in 0..20 {
        let mut bytes = sound.clone();
        (0..30).for_each(|_| bytes[random.random_range(100..200_000)] = random.random());
        let (_saved, reader) = open(&bytes).await;
        for row in [20_000, 3_000] {
            refused += usize::from(reader.read(&(row..row + 1).into(), &[0], &Counters::default()).await.is_err());
        }
    }
    assert!(refused > 0);
}
