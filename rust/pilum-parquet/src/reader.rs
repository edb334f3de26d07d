use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, new_empty_array};
use arrow::datatypes::{Fields, SchemaRef};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use pilum_core::store::{Counters, File};
use pilum_core::value::Trust;
use pilum_core::{Error, FieldTree, Result, RowRanges, cache, checksum};

use crate::chunk::{Chunk, stored_maps};
use crate::footer::Footer;
use crate::page::{PageMap, from_offset_index, walk};
use crate::sparse::{GroupRuns, Reading};
use crate::{DictionaryRows, bulk, dense, file_schema, proto, sparse};

/// Up to this many rows of a row group take the sparse path, however they lie.
const SPARSE_ROWS: u64 = 2048;
/// More rows take it if fewer than one in this many are wanted.
const SPARSE_SHARE: u64 = 16;
const WALKS_AT_ONCE: usize = 8;

/// Which way to decode.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ReadPath {
    /// Sparse for few or scattered rows, and otherwise dense.
    #[default]
    Best,
    /// Sparse for every type and encoding that it knows.
    Sparse,
    /// As for many rows, however few they are.
    Bulk,
    /// Always the stock reader.
    Dense,
}

/// Reads chosen rows of one Parquet file. Clones are cheap.
///
/// A *column* here is the number of a node of [`Reader::fields`]: a top-level column or a field of a struct.
/// Arrays come back with the node's plain type.
#[derive(Clone)]
pub struct Reader {
    pub(crate) file: File,
    pub(crate) footer: Arc<Footer>,
    pub(crate) page_maps: Option<File>,
    pub(crate) uses_statistics: bool,
    path: ReadPath,
}

/// What was recorded of a file when it was written or adopted.
#[derive(Debug, Clone, Default)]
pub struct Recorded {
    /// The length of its footer, so that one request reads it.
    pub footer_len: Option<u32>,
    /// Its [stored page maps](Reader::map_pages).
    pub page_maps: Option<File>,
    /// Whether it [has Pilum's checksums](Reader::is_sealed), so that their absence is damage.
    pub is_sealed: bool,
}

impl Reader {
    /// Opens `file`.
    pub async fn open(file: File, recorded: Recorded, counters: &Counters) -> Result<Self> {
        file.check_unchanged().await?;
        let load = || async {
            let maps = stored_maps(recorded.page_maps.as_ref().filter(|maps| maps.is_remote()), counters);
            Ok(futures::try_join!(Footer::load(&file, &recorded, counters), maps)?.0)
        };
        let footer = cache::get_or_load(file.id(), [0, 0], load).await?;
        Ok(Self { file, footer, page_maps: recorded.page_maps, uses_statistics: true, path: ReadPath::Best })
    }

    /// Whether the file has Pilum's checksums, which guard every byte that is read.
    pub fn is_sealed(&self) -> bool {
        self.footer.is_sealed
    }

    /// This reader, held to one way of decoding.
    pub fn with_path(self, path: ReadPath) -> Self {
        Self { path, ..self }
    }

    /// This reader, with the file's statistics and bloom filters in use only if they are not [refuted](Trust::Refuted).
    pub fn with_trust(self, trust: Trust) -> Self {
        Self { uses_statistics: trust != Trust::Refuted, ..self }
    }

    /// The file that is read.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// The file's Arrow schema.
    pub fn schema(&self) -> &SchemaRef {
        &self.footer.schema
    }

    /// The file's columns and struct fields.
    pub fn fields(&self) -> &FieldTree {
        &self.footer.fields
    }

    /// The length of the footer, without the eight bytes that end the file.
    pub fn footer_len(&self) -> u32 {
        self.footer.len
    }

    /// The XXH3 of the footer.
    pub fn footer_digest(&self) -> u64 {
        self.footer.digest
    }

    /// All the bytes of a small object, if they came with its footer.
    pub fn held_whole(&self) -> Option<Bytes> {
        let (start, bytes) = &self.footer.held;
        (*start == 0).then(|| bytes.clone())
    }

    /// The file's columns as Parquet alone describes them, with their field ids. They nest as [`Self::fields`] do.
    pub fn parquet_fields(&self) -> Result<Fields> {
        let schema = file_schema::without_hint(self.footer.metadata.file_metadata());
        schema.map(|schema| schema.fields).map_err(|damage| damage.of(&self.file))
    }

    /// The columns of the Arrow schema that other readers find in the file, if there is one.
    pub fn shown_fields(&self) -> Option<Fields> {
        file_schema::shown_schema(self.footer.metadata.file_metadata()).map(|schema| schema.fields)
    }

    /// How many rows the file has.
    pub fn num_rows(&self) -> u64 {
        self.footer.group_starts.last().copied().unwrap_or(0)
    }

    /// The rows of each row group.
    pub fn row_groups(&self) -> impl ExactSizeIterator<Item = Range<u64>> {
        self.footer.group_starts.windows(2).map(|pair| pair[0]..pair[1])
    }

    /// The first Parquet leaf of `column`.
    pub fn first_leaf(&self, column: usize) -> usize {
        self.footer.columns[column].leaves.start
    }

    /// The column that starts at `leaf` and lies within `depth` structs.
    pub fn column_at(&self, leaf: usize, depth: usize) -> Option<usize> {
        let first = self.footer.columns.partition_point(|column| column.leaves.start < leaf);
        let mut starting_there =
            (first..self.footer.columns.len()).take_while(|&column| self.first_leaf(column) == leaf);
        starting_there.find(|&column| self.fields()[column].depth == depth)
    }

    /// The row groups that hold any of `rows`, each with those rows counted from its start.
    pub(crate) fn by_group(&self, rows: &RowRanges) -> Result<impl Iterator<Item = (usize, RowRanges)>> {
        let (span, starts) = (rows.span(), &self.footer.group_starts);
        if span.end > self.num_rows() {
            return Err(Error::OutOfRange { position: span.end - 1, rows: self.num_rows() });
        }
        let first = starts.partition_point(|&start| start <= span.start) - 1;
        let end = starts.partition_point(|&start| start < span.end);
        let groups = first..end;
        Ok(groups.map(|group| (group, rows.slice(self.footer.group_rows(group)))).filter(|(_, rows)| !rows.is_empty()))
    }

    /// An array of `rows` for each of `columns`, decoded on the calling thread.
    pub async fn read(&self, rows: &RowRanges, columns: &[usize], counters: &Counters) -> Result<Vec<ArrayRef>> {
        let groups = Vec::from_iter(self.by_group(rows)?.map(|(group, rows)| self.group_rows(group, rows)));
        let mut parts = Vec::new();
        let outcome = async {
            // Few rows of several row groups go straight into one array.
            for groups in groups.chunk_by(|a, b| a.are_few() && b.are_few()) {
                parts.push(self.read_groups(groups, columns, counters).await?);
            }
            Ok::<_, Error>(())
        };
        // A file that changed while it was read may have given anything, errors included.
        let outcome = outcome.await;
        self.file.check_unchanged().await?;
        outcome?;

        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        let join = |(at, &column): (usize, &usize)| self.joined(column, parts.iter().map(|part| &part[at]));
        columns.iter().enumerate().map(join).collect()
    }

    fn joined<'a>(&self, column: usize, parts: impl Iterator<Item = &'a ArrayRef>) -> Result<ArrayRef> {
        match Vec::from_iter(parts.map(AsRef::as_ref)) {
            arrays if arrays.is_empty() => Ok(new_empty_array(self.fields()[column].plain.data_type())),
            arrays => Ok(arrow::compute::concat(&arrays)?),
        }
    }

    fn group_rows(&self, group: usize, rows: RowRanges) -> GroupRows {
        let runs = if self.are_few(&rows) { runs_of(&rows) } else { Vec::new() };
        GroupRows { group, rows, runs, selection: OnceLock::new() }
    }

    /// Whether these rows of a row group take the sparse path.
    fn are_few(&self, rows: &RowRanges) -> bool {
        let (count, span) = (rows.row_count(), rows.span());
        match self.path {
            ReadPath::Best => count <= SPARSE_ROWS || count * SPARSE_SHARE < span.end - span.start,
            ReadPath::Sparse => true,
            ReadPath::Bulk | ReadPath::Dense => false,
        }
    }

    /// Many `rows` of one row group as indices into the dictionary of `column`; `None` if it is better [read](Self::read).
    pub async fn read_indices(
        &self,
        rows: &RowRanges,
        column: usize,
        counters: &Counters,
    ) -> Result<Option<DictionaryRows>> {
        let groups = Vec::from_iter(self.by_group(rows)?);
        let [(group, rows)] = &groups[..] else { return Ok(None) };
        if self.are_few(rows) || matches!(self.path, ReadPath::Dense) {
            return Ok(None);
        }
        counters.add_row_group(self.file.id(), *group);
        let outcome = bulk::read_indices(self, *group, column, &dense::Selection::new(rows), counters).await;
        self.file.check_unchanged().await?;
        outcome
    }

    /// Reads one row group, or several that each have few rows.
    async fn read_groups(&self, groups: &[GroupRows], columns: &[usize], counters: &Counters) -> Result<Vec<ArrayRef>> {
        groups.iter().for_each(|rows| counters.add_row_group(self.file.id(), rows.group));
        let wanted = &Vec::from_iter(groups.iter().map(|rows| GroupRuns { group: rows.group, runs: &rows.runs }));
        let read = |column: usize| async move {
            if groups[0].are_few()
                && self.footer.columns[column].sparse
                && let Some(array) = sparse::read(self, column, wanted, Reading::Few, counters).await?
            {
                return Ok(array);
            }
            let mut parts = Vec::new();
            for rows in groups {
                parts.push(Box::pin(self.read_many(rows, column, counters)).await?);
            }
            if parts.len() == 1 { Ok(parts.remove(0)) } else { self.joined(column, parts.iter()) }
        };
        self.file.each(columns.iter().copied().map(read)).await
    }

    async fn read_many(&self, rows: &GroupRows, column: usize, counters: &Counters) -> Result<ArrayRef> {
        let selection = rows.selection.get_or_init(|| dense::Selection::new(&rows.rows));
        if self.path != ReadPath::Dense
            && let Some(array) = bulk::read(self, rows.group, column, selection, counters).await?
        {
            return Ok(array);
        }
        dense::read(self, rows.group, column, selection, counters).await
    }

    /// The bytes of the dictionary and data pages that hold `rows` of `columns`, in order and with neighbours joined.
    pub async fn byte_ranges(
        &self,
        rows: &RowRanges,
        columns: &[usize],
        counters: &Counters,
    ) -> Result<Vec<Range<u64>>> {
        let mut ranges = Vec::new();
        for (group, rows) in self.by_group(rows)? {
            let runs = runs_of(&rows);
            for leaf in columns.iter().flat_map(|&column| self.footer.columns[column].leaves.clone()) {
                let chunk = Chunk::new(self, group, leaf);
                let map = chunk.page_map(counters).await?;
                ranges.push(chunk.dictionary_bytes(&map));
                ranges.extend(map.touched(&runs).into_iter().map(|entry| map.bytes(entry)));
            }
        }
        Ok(RowRanges::from_iter(ranges).iter().collect())
    }

    /// The dictionary page of a scalar column in the first row group, if it has one.
    pub async fn first_dictionary(&self, column: usize, counters: &Counters) -> Result<Option<ArrayRef>> {
        let node = &self.fields()[column];
        if self.row_groups().next().is_none_or(|rows| rows.is_empty())
            || !self.footer.columns[column].sparse
            || node.plain.data_type().is_nested()
            || node.plain.data_type().is_null()
        {
            return Ok(None);
        }
        Chunk::new(self, 0, self.first_leaf(column))
            .dictionary_values(node.plain.data_type(), usize::MAX, counters)
            .await
    }

    /// Walks the chunks that have no sound offset index, and returns their maps to be stored; `None` if all have one.
    pub async fn map_pages(&self, counters: &Counters) -> Result<Option<Vec<u8>>> {
        let groups = self.footer.metadata.row_groups().iter().enumerate();
        let all = groups
            .flat_map(|(group, metadata)| (0..metadata.num_columns()).map(move |leaf| Chunk::new(self, group, leaf)));
        let walks = all.filter(|chunk| chunk.rows() > 0).map(|chunk| async move {
            if from_offset_index(&chunk, counters).await?.is_some() {
                return Ok(None);
            }
            let walked = walk(&chunk, counters).await?;
            chunk.decoded(PageMap::from_walk(&walked, chunk.rows())).map(|_| Some(walked))
        });
        let walked: Vec<_> = futures::stream::iter(Vec::from_iter(walks)).buffered(WALKS_AT_ONCE).try_collect().await?;
        let chunks = Vec::from_iter(walked.into_iter().flatten());
        Ok((!chunks.is_empty()).then(|| checksum::seal_message(&proto::PageMaps { chunks })))
    }
}

/// The rows of a read that lie in one row group, counted from its start, in the forms that the two paths take.
struct GroupRows {
    group: usize,
    rows: RowRanges,
    /// Empty unless the rows are few.
    runs: Vec<Range<usize>>,
    selection: OnceLock<dense::Selection>,
}

impl GroupRows {
    fn are_few(&self) -> bool {
        !self.runs.is_empty()
    }
}

fn runs_of(rows: &RowRanges) -> Vec<Range<usize>> {
    rows.iter().map(|run| run.start as usize..run.end as usize).collect()
}
