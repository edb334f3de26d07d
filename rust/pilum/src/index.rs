//! Creates and drops indexes.

use std::collections::BTreeMap;
use std::sync::Arc;

use pilum_core::{Error, Result};
use pilum_index::IndexKind;
use pilum_index::text::parameter as text;
use pilum_planner::JsonPath;
use pilum_table::{
    Draft, FragmentId, FragmentIds, IndexDefinition, NewRows, NewSegment, NewSegments, Schema, Snapshot,
};

use crate::files::{RemotePageMaps, recheck};
use crate::segments::{self, FoundBounds, INDEXED_WRITE_ROWS, check_fit, kinds_where, rows_of};
use crate::snapshot::OpenSnapshot;
use crate::transaction::{Change, Transaction};
use crate::{CommitOptions, Dataset, Metric, Staged, staged};

/// How often a new index is extended over what rivals wrote while it was built, before it is committed behind them.
const MOST_BUILDS: usize = 3;

impl Dataset {
    /// Starts an index on a column or a struct's field.
    ///
    /// `kind` is `BTREE`, `BITMAP`, `BLOOMFILTER` or `ZONEMAP` for a scalar; `NGRAM` or `INVERTED` for text; `LABEL_LIST` for a list;
    /// `RTREE` for a box or a geometry; or `IVF_SQ`, `IVF_RQ`, `IVF_PQ` or `IVF_FLAT` for a vector.
    pub fn create_index(&mut self, column: &str, kind: &str) -> IndexBuilder<'_> {
        IndexBuilder {
            dataset: self,
            columns: Columns { key: vec![column.into()], included: Vec::new() },
            kind: kind.into(),
            name: None,
            replace: true,
            parameters: BTreeMap::new(),
        }
    }

    /// Starts a `BTREE` on several columns. It serves equalities or `IN` on its first few, and any comparison on the next.
    pub fn create_composite_index(&mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> IndexBuilder<'_> {
        self.create_index("", "BTREE").columns(columns)
    }

    /// Removes an index.
    pub async fn drop_index(&mut self, name: &str) -> Result<()> {
        self.commit(&mut |latest: &Snapshot| {
            let mut draft = latest.next("drop_index");
            draft.drop_index(name).map(|()| draft)
        })
        .await
    }

    /// Commits the segments of [`IndexBuilder::execute_uncommitted`] as one index, which replaces any of its name.
    /// Fragments that no part covers are scanned.
    pub async fn commit_index(&mut self, parts: Vec<Staged>) -> Result<()> {
        let mut transaction = self.begin(CommitOptions::default()).await?;
        let (parts, _) = staged::gather(&mut transaction, parts).await?;
        let index = parts[0].indexed.first().map(|first| first.index.clone());
        let belongs = |part: &NewRows| {
            part.dataset == Some(self.snapshot.uuid())
                && part.fragments.is_empty()
                && part.indexed.iter().all(|new| Some(&new.index) == index.as_ref())
        };
        let Some(index) = index.clone().filter(|_| parts.iter().all(belongs)) else {
            return Err(Error::invalid("the parts must all be of one index of this dataset"));
        };

        let segments = parts.into_iter().flat_map(|part| part.indexed).flat_map(|new| new.segments).collect();
        let mut change = CommitIndex { new: NewSegments { index, segments }, page_maps: RemotePageMaps::default() };
        *self = Self::after(transaction.commit(&mut change).await?, &self.settings);
        Ok(())
    }
}

/// Creates an index. See [`Dataset::create_index`].
#[must_use = "an index is not built until it is executed"]
pub struct IndexBuilder<'a> {
    dataset: &'a mut Dataset,
    columns: Columns,
    kind: String,
    name: Option<String>,
    replace: bool,
    parameters: BTreeMap<String, String>,
}

/// The names of an index's fields.
struct Columns {
    key: Vec<String>,
    included: Vec<String>,
}

impl Columns {
    /// `index` on these fields of `schema`, if its kind can be.
    fn resolve(&self, kind: &dyn IndexKind, index: &IndexDefinition, schema: &Schema) -> Result<IndexDefinition> {
        let ids = |names: &[String]| -> Result<Vec<_>> {
            names.iter().map(|name| Ok(schema.ids()[schema.fields().resolve_name(name)?])).collect()
        };
        let key = ids(&self.key)?;
        let (&field, further) = key.split_first().ok_or_else(|| Error::invalid("name at least one column to index"))?;
        let index = IndexDefinition {
            field,
            further_fields: further.into(),
            included_fields: ids(&self.included)?,
            ..index.clone()
        };
        check_fit(kind, &index, schema).map(|()| index)
    }
}

impl IndexBuilder<'_> {
    /// Has its key be these columns. Only a `BTREE` takes several.
    #[doc(hidden)]
    pub fn columns(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.columns.key = columns.into_iter().map(Into::into).collect();
        self
    }

    /// For a `BTREE`: further columns to store beside its keys. A query that needs no others then reads no data file.
    pub fn include(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.columns.included = columns.into_iter().map(Into::into).collect();
        self
    }

    /// Names the index. The default is `{column}_idx`, or `{column}_{kind}_idx` if another kind has that name.
    pub fn name(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Whether it may replace an index of the same name. It may by default.
    pub fn replace(self, replace: bool) -> Self {
        Self { replace, ..self }
    }

    /// Indexes the values at a path, such as `a.b[0]`, in a column of JSON text.
    pub fn json_path(self, path: &str) -> Self {
        self.parameter(IndexDefinition::PATH, path)
    }

    /// Gives a setting by its name and as text.
    #[doc(hidden)]
    pub fn parameter(mut self, name: &str, value: impl ToString) -> Self {
        self.parameters.insert(name.into(), value.to_string());
        self
    }

    /// For vectors: the distance that the index is for; [`Metric::L2`] by default.
    pub fn metric(self, metric: Metric) -> Self {
        self.parameter(pilum_index::vector::METRIC, metric)
    }

    /// For vectors: how many partitions a segment has at most. The default is the square root of its rows.
    pub fn num_partitions(self, partitions: u32) -> Self {
        self.parameter(pilum_index::vector::PARTITIONS, partitions)
    }

    /// For `IVF_PQ`: how many parts a vector is cut into. By default its code has one bit for each value.
    pub fn num_sub_vectors(self, parts: u32) -> Self {
        self.parameter(pilum_index::vector::SUB_VECTORS, parts)
    }

    /// For `IVF_PQ`: the bits of each part's code, which are 4 or, by default, 8.
    pub fn num_bits(self, bits: u32) -> Self {
        self.parameter(pilum_index::vector::BITS, bits)
    }

    /// For text: where it is cut into words. That is `simple` by default, which cuts at all but letters and digits;
    /// or `whitespace`; or `raw`, which keeps each value whole.
    pub fn base_tokenizer(self, name: &str) -> Self {
        self.parameter(text::BASE_TOKENIZER, name)
    }

    /// For text: the language of its stemmer and its stop words; `English` by default.
    pub fn language(self, name: &str) -> Self {
        self.parameter(text::LANGUAGE, name)
    }

    /// For text: whether letter case is ignored, as it is by default.
    pub fn lower_case(self, wanted: bool) -> Self {
        self.parameter(text::LOWER_CASE, wanted)
    }

    /// For text: whether words are cut to their stems, as they are by default.
    pub fn stem(self, wanted: bool) -> Self {
        self.parameter(text::STEM, wanted)
    }

    /// For text: whether the language's commonest words are left out, as they are by default.
    pub fn remove_stop_words(self, wanted: bool) -> Self {
        self.parameter(text::REMOVE_STOP_WORDS, wanted)
    }

    /// For text: the stop words, instead of the language's.
    pub fn custom_stop_words(self, words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.parameter(
            text::CUSTOM_STOP_WORDS,
            serde_json::Value::from_iter(words.into_iter().map(Into::<String>::into)),
        )
    }

    /// For text: whether Latin letters lose their accents, as they do by default.
    pub fn ascii_folding(self, wanted: bool) -> Self {
        self.parameter(text::ASCII_FOLDING, wanted)
    }

    /// For text: a word of this many characters or more is left out; 40 by default.
    pub fn max_token_length(self, characters: Option<usize>) -> Self {
        self.parameter(text::MAX_TOKEN_LENGTH, characters.map_or("none".into(), |most| most.to_string()))
    }

    /// For text: whether it keeps where each word is, as a [phrase](crate::PhraseQuery) needs. It does not by default.
    pub fn with_position(self, wanted: bool) -> Self {
        self.parameter(text::WITH_POSITION, wanted)
    }

    /// The index, with no field yet.
    fn describe(&self) -> Result<(&'static dyn IndexKind, IndexDefinition)> {
        let kind = pilum_index::kind(&self.kind).ok_or_else(|| unknown_kind(&self.kind))?;
        if self.name.as_deref() == Some("") {
            return Err(Error::invalid("an index's name cannot be empty"));
        }

        let mut parameters = self.parameters.clone();
        let path = parameters.remove(IndexDefinition::PATH).map(|path| JsonPath::parse(&path)).transpose()?;
        kind.validate_parameters(&mut parameters)?;
        parameters.extend(path.map(|path| (IndexDefinition::PATH.into(), path.to_string())));

        let name = self.name.clone().unwrap_or_default();
        let index = IndexDefinition {
            name,
            kind: kind.name().into(),
            version: kind.version(),
            parameters,
            ..Default::default()
        };
        Ok((kind, index))
    }

    /// Builds the index over the latest version, commits it, and moves the handle to the result.
    pub async fn execute(self) -> Result<()> {
        let (kind, index) = self.describe()?;
        let Self { dataset, columns, replace, .. } = self;
        let mut change = CreateIndex {
            columns,
            kind,
            index,
            replace,
            built: Built::default(),
            page_maps: RemotePageMaps::default(),
        };
        dataset.commit(&mut change).await
    }

    /// Builds a segment over some fragments of the handle's version, for [`Dataset::commit_index`].
    pub async fn execute_uncommitted(self, fragments: &[FragmentId]) -> Result<Staged> {
        let snapshot = &self.dataset.snapshot;
        let (kind, index) = self.describe()?;
        let index = self.columns.resolve(kind, &index, &snapshot.schema)?;
        let chosen = snapshot.required_fragments(&FragmentIds::from_iter(fragments.iter().copied())).await?;
        let index = snapshot.next("").create_index(&index, self.replace)?;

        let transaction = self.dataset.begin(CommitOptions::default()).await?;
        let indexed =
            vec![transaction.or_abandon(segments::build(&transaction, snapshot, &index, chosen).await).await?];
        let rows =
            NewRows { schema: snapshot.schema.clone(), dataset: Some(snapshot.uuid()), fragments: Vec::new(), indexed };
        Ok(Staged::new(rows, &transaction))
    }
}

fn unknown_kind(name: &str) -> Error {
    let without_graph = pilum_index::kind(&name.to_uppercase().replace("_HNSW", ""));
    Error::invalid(match without_graph {
        Some(nearest) => {
            format!("no index kind {name:?}, as Pilum has no HNSW; the nearest kind is {}", nearest.name())
        }
        None => format!("no index kind {name:?}; the kinds are {}", kinds_where(|_| true)),
    })
}

struct CreateIndex {
    columns: Columns,
    kind: &'static dyn IndexKind,
    index: IndexDefinition,
    replace: bool,
    built: Built,
    page_maps: RemotePageMaps,
}

/// What the builds so far have made and found.
#[derive(Default)]
struct Built {
    count: usize,
    segments: Vec<NewSegment>,
    bounds: Vec<FoundBounds>,
}

impl Change for CreateIndex {
    fn edits_rows(&self) -> bool {
        false
    }

    async fn apply(&mut self, transaction: &Transaction, latest: &Arc<OpenSnapshot>) -> Result<Option<Draft>> {
        let resolved = self.columns.resolve(self.kind, &self.index, &latest.schema)?;
        if self.index != resolved {
            self.index = resolved;
            self.built = Built::default();
        }

        let mut draft = latest.next("create_index");
        if latest.totals.unchecked_files > 0 {
            recheck(&mut draft).await?;
        }
        let index = draft.create_index(&self.index, self.replace)?;
        draft.add_segments(&NewSegments { index: index.clone(), segments: self.built.segments.clone() }).await?;
        self.page_maps.add_to(&mut draft, transaction).await?;

        let behind = draft.uncovered(draft.index(&index.name)?).await?;
        let is_first_build = self.built.count == 0;
        if is_first_build || (self.built.count < MOST_BUILDS && rows_of(&behind) >= INDEXED_WRITE_ROWS) {
            let (new, bounds) = segments::build_measuring(transaction, &draft, &index, behind).await?;
            draft.add_segments(&new).await?;
            self.built.count += 1;
            self.built.segments.extend(new.segments);
            self.built.bounds.extend(bounds);
        }
        for found in &self.built.bounds {
            found.record_in(&mut draft).await?;
        }
        Ok(Some(draft))
    }
}

struct CommitIndex {
    new: NewSegments,
    page_maps: RemotePageMaps,
}

impl Change for CommitIndex {
    fn edits_rows(&self) -> bool {
        false
    }

    async fn apply(&mut self, transaction: &Transaction, latest: &Arc<OpenSnapshot>) -> Result<Option<Draft>> {
        let mut draft = latest.next("create_index");
        draft.create_index(&self.new.index, true)?;
        draft.add_segments(&self.new).await?;
        self.page_maps.add_to(&mut draft, transaction).await?;
        Ok(Some(draft))
    }
}
