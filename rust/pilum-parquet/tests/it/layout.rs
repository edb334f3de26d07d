use std::sync::Arc;

use arrow::array::*;
use parquet::basic::{Compression, Encoding};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaDataReader};
use parquet::file::page_index::index_reader::decode_offset_index;
use pilum_parquet::{WriteOptions, Writer};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::samples::new_location;

const ROWS: usize = 40_000;

/// The first chunk that the writer makes of `array`, and the sizes of its pages.
async fn written(array: impl Array + 'static, page_size: usize) -> (ColumnChunkMetaData, Vec<i32>) {
    let (location, batch) = (new_location(), RecordBatch::try_from_iter([("x", Arc::new(array) as ArrayRef)]).unwrap());
    let mut writer = Writer::new(
        location.clone(),
        batch.schema(),
        WriteOptions { page_size: Some(page_size), ..Default::default() },
    )
    .unwrap();
    writer.write(batch).await.unwrap();
    writer.finish().await.unwrap();
    let file = location.get().await.unwrap().unwrap();
    let chunk = ParquetMetaDataReader::new().parse_and_finish(&file).unwrap().row_group(0).column(0).clone();
    let range = chunk.offset_index_range().unwrap();
    let index = decode_offset_index(&file[range.start as usize..range.end as usize]).unwrap();
    (chunk, index.page_locations().iter().map(|page| page.compressed_page_size).collect())
}

fn uses(chunk: &ColumnChunkMetaData, encoding: Encoding) -> bool {
    chunk.encodings().any(|used| used == encoding)
}

#[tokio::test]
async fn pages_come_out_near_the_size_that_was_asked_for() {
    let random = &mut StdRng::seed_from_u64(1);
    for page_size in [4096, 32 << 10] {
        let floats = Float64Array::from_iter_values((0..ROWS).map(|_| random.random()));
        let holes =
            Int32Array::from_iter((0..ROWS).map(|_| random.random::<bool>().then(|| random.random::<i32>() >> 8)));
        let blobs = BinaryArray::from_iter_values(
            (0..ROWS / 8).map(|row| Vec::from_iter((0..row % 600).map(|_| random.random::<u8>()))),
        );
        for (_, mut pages) in
            [written(floats, page_size).await, written(holes, page_size).await, written(blobs, page_size).await]
        {
            pages.sort_unstable();
            let (median, largest) = (pages[pages.len() / 2] as usize, pages[pages.len() - 1] as usize);
            assert!(median > page_size / 2 && largest < page_size * 3 / 2, "{page_size}: {median} {largest}");
        }
    }
}

#[tokio::test]
async fn each_column_gets_the_encoding_that_suits_it() {
    let random = &mut StdRng::seed_from_u64(2);
    let (serial, _) =
        written(Int64Array::from_iter_values((0..ROWS as i64).map(|row| row * 1000 + row % 97)), 4096).await;
    assert!(uses(&serial, Encoding::DELTA_BINARY_PACKED));
    let (noise, _) = written(Int64Array::from_iter_values((0..ROWS).map(|_| random.random())), 4096).await;
    assert!(uses(&noise, Encoding::PLAIN) && noise.dictionary_page_offset().is_none());
    assert_eq!(noise.compression(), Compression::UNCOMPRESSED);
    let (few, _) =
        written(StringArray::from_iter_values((0..ROWS).map(|_| format!("country {}", random.random::<u8>()))), 4096)
            .await;
    assert!(uses(&few, Encoding::RLE_DICTIONARY));
    let (text, _) =
        written(StringArray::from_iter_values((0..ROWS).map(|_| format!("{:032x}", random.random::<u128>()))), 4096)
            .await;
    assert!(matches!(text.compression(), Compression::ZSTD(_)) && text.dictionary_page_offset().is_none());
    let words = ["columns", "of", "plain", "pages", "answer", "lookups", "quickly", "and", "scans", "stay", "cheap"];
    let mut sentence = || [(); 8].map(|()| words[random.random_range(0..words.len())]).join(" ");
    let (prose, _) = written(StringArray::from_iter_values((0..ROWS).map(|_| sentence())), 4096).await;
    assert_eq!(prose.compression(), Compression::LZ4_RAW);
}

#[tokio::test]
async fn zstd_is_left_out_where_it_saves_little_of_each_text() {
    let random = &mut StdRng::seed_from_u64(4);
    let short = (0..ROWS).map(|_| (random.random::<u64>() >> 24).to_string());
    let (short, _) = written(StringArray::from_iter_values(short), 4096).await;
    assert_eq!(short.compression(), Compression::UNCOMPRESSED);

    let rare = (0..ROWS).map(|row| (row % 4 == 0).then(|| format!("{:032x}", random.random::<u128>())));
    let (rare, _) = written(StringArray::from_iter(rare), 4096).await;
    assert!(matches!(rare.compression(), Compression::ZSTD(_)));
}

#[tokio::test]
async fn a_dictionary_that_the_sample_underestimated_is_given_up() {
    let random = &mut StdRng::seed_from_u64(3);
    let sampled = |row: usize| row % (ROWS / 4) < 1024;
    let values =
        (0..ROWS).map(|row| format!("{:032x}", random.random::<u128>() % if sampled(row) { 50 } else { u128::MAX }));
    let (chunk, _) = written(StringArray::from_iter_values(values), 4096).await;
    assert_eq!(chunk.dictionary_page_offset(), None);
}
