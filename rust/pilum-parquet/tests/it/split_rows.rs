//! Older writers let a row of a list run on into the next page. The stock writer never does, so the pages are made here.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int32Type;
use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::parser::parse_message_type;
use pilum_core::RowRanges;
use pilum_core::store::Counters;

use crate::samples::open;

const ROWS: i32 = 700;

fn row(number: i32) -> Vec<i32> {
    (0..=number % 11).map(|item| number * 100 + item).collect()
}

/// Each level is a run of one.
fn levels(levels: impl Iterator<Item = bool>) -> Vec<u8> {
    let runs: Vec<u8> = levels.flat_map(|level| [2, level.into()]).collect();
    [&(runs.len() as u32).to_le_bytes()[..], &runs].concat()
}

fn file() -> Vec<u8> {
    let items: Vec<_> = (0..ROWS).flat_map(row).collect();
    let mut chunk = TrackedWrite::new(Vec::new());
    for page in items.chunks(7) {
        let values = page.iter().flat_map(|item| item.to_le_bytes()).collect();
        let buf: Bytes =
            [levels(page.iter().map(|item| item % 100 > 0)), levels(page.iter().map(|_| true)), values].concat().into();
        let (len, num_values, rle) = (buf.len(), page.len() as u32, Encoding::RLE);
        let page = Page::DataPage {
            buf,
            num_values,
            encoding: Encoding::PLAIN,
            def_level_encoding: rle,
            rep_level_encoding: rle,
            statistics: None,
        };
        SerializedPageWriter::new(&mut chunk).write_page(CompressedPage::new(page, len)).unwrap();
    }
    let chunk = Bytes::from(chunk.into_inner().unwrap());
    let schema = Arc::new(parse_message_type("message m { repeated int32 x; }").unwrap());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Default::default()).unwrap();
    let metadata = ColumnChunkMetaData::builder(writer.schema_descr().column(0))
        .set_num_values(items.len() as i64)
        .set_total_compressed_size(chunk.len() as i64)
        .set_total_uncompressed_size(chunk.len() as i64)
        .build()
        .unwrap();
    let (bytes_written, rows_written) = (chunk.len() as u64, ROWS as u64);
    let closed = ColumnCloseResult {
        bytes_written,
        rows_written,
        metadata,
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    };
    let mut group = writer.next_row_group().unwrap();
    group.append_column(&chunk, closed).unwrap();
    group.close().unwrap();
    writer.into_inner().unwrap()
}

#[tokio::test]
async fn a_row_that_spans_pages_is_read_whole_and_alone() {
    let reader = open(&file()).await.unwrap();
    let single = (0..ROWS as u64).step_by(3).map(|row| RowRanges::from(row..row + 1));
    for rows in single.chain([RowRanges::from_iter([5..9, 300..301, 520..700]), (0..700).into()]) {
        let counters = Counters::default();
        let read = reader.read(&rows, &[0], &counters).await.unwrap();
        let lists =
            read[0].as_list::<i32>().iter().map(|list| list.unwrap().as_primitive::<Int32Type>().values().to_vec());
        assert!(lists.eq(rows.iter().flatten().map(|number| row(number as i32))), "{rows:?}");
        assert!(rows.row_count() > 1 || counters.get().dense_pages < 30);
    }
}
