//! The manifest of a version.

use std::sync::Arc;

use bytes::Bytes;
use pilum_core::store::Location;
use pilum_core::{Result, checksum};
use uuid::Uuid;

use super::proto::contents::ChangeRecord as StoredRecord;
use super::{
    FORMAT_VERSION, changes, compress, decompress, format_1, guarded, index, list, proto, publication, required,
    schema, source, supported,
};
use crate::changes::ChangeRecord;
use crate::snapshot::NextIds;
use crate::{DatasetFiles, Header, Publications, Snapshot};

/// The writer feature of a version that is published, since every later one must be too.
const PUBLISHED: &str = "published";
/// The writer feature of a version with a primary key, which every commit must check.
const PRIMARY_KEY: &str = "primary_key";

pub(crate) fn encode(snapshot: &Snapshot) -> Result<Vec<u8>> {
    let contents = proto::Contents {
        schema: Some(schema::encode(&snapshot.schema)?),
        fragments: Some(list::encode(snapshot.fragments.entries())?),
        ledger: Some(list::encode(snapshot.ledger.entries())?),
        receipts: Some(list::encode(snapshot.receipts.entries())?),
        indices: snapshot.indices.iter().map(index::encode).collect::<Result<_>>()?,
        config: snapshot.config.clone().into_iter().collect(),
        metadata: snapshot.metadata.clone().into_iter().collect(),
        source: snapshot.source.as_deref().map(source::encode),
        delta: snapshot.publications.delta.as_ref().map(publication::encode_delta),
        iceberg: snapshot.publications.iceberg.as_ref().map(publication::encode_iceberg),
        change_record: match &snapshot.changes {
            ChangeRecord::Absent => None,
            ChangeRecord::Held(held) => Some(StoredRecord::Changes(changes::encode(held)?)),
            ChangeRecord::Stored(file) => Some(StoredRecord::ChangesFile(file.into())),
        },
    };
    let header = snapshot.header.clone();
    let published = (!snapshot.publications.is_empty()).then(|| PUBLISHED.to_owned());
    let primary_key = snapshot.primary_key().map(|_| PRIMARY_KEY.to_owned());
    Ok(checksum::seal_message(&proto::Manifest {
        format_version: FORMAT_VERSION,
        writer_features: snapshot.unknown_writer_features.iter().cloned().chain(published).chain(primary_key).collect(),
        dataset_uuid: snapshot.uuid().into(),
        version: header.version,
        commit_id: header.commit_id.into(),
        timestamp_us: header.timestamp_us,
        operation: header.operation,
        properties: header.properties.into_iter().collect(),
        next_field_id: snapshot.next_ids.field,
        next_fragment_id: snapshot.next_ids.fragment,
        next_index_id: snapshot.next_ids.index,
        contents: compress(&contents)?,
        ..Default::default()
    }))
}

/// A stored manifest, of which only the header has been decoded.
pub(crate) struct Manifest {
    pub header: Header,
    stored: proto::Manifest,
    location: Location,
}

impl Manifest {
    pub fn new(block: Bytes, location: Location) -> Result<Self> {
        let stored = supported(block, &location)?;
        let header = Header {
            version: stored.version,
            commit_id: guarded(&location, || required(Uuid::from_slice(&stored.commit_id).ok(), "commit id"))?,
            timestamp_us: stored.timestamp_us,
            operation: stored.operation.clone(),
            properties: stored.properties.clone().into_iter().collect(),
        };
        Ok(Self { header, stored, location })
    }

    /// Its version of the dataset at `root`.
    pub async fn into_snapshot(self, root: &Location) -> Result<Arc<Snapshot>> {
        let Self { header, stored, location } = self;
        let snapshot = guarded(&location, || {
            let files = DatasetFiles {
                root: root.clone(),
                uuid: required(Uuid::from_slice(&stored.dataset_uuid).ok(), "UUID")?,
            };
            if stored.format_version < 2 {
                format_1::decode(stored, files, header)
            } else {
                decode(stored, files, header)
            }
        })?;
        snapshot.with_segments().await.map(Arc::new)
    }
}

fn decode(stored: proto::Manifest, files: DatasetFiles, header: Header) -> Result<Snapshot> {
    let contents: proto::Contents = decompress(&stored.contents)?;
    Ok(Snapshot {
        files,
        header,
        schema: Arc::new(schema::decode(contents.schema)?),
        fragments: list::decode(contents.fragments)?,
        indices: contents.indices.into_iter().map(index::decode).collect::<Result<_>>()?,
        config: contents.config.into_iter().collect(),
        metadata: contents.metadata.into_iter().collect(),
        source: contents.source.map(source::decode).transpose()?.map(Arc::new),
        publications: Arc::new(Publications {
            delta: contents.delta.map(publication::decode_delta).transpose()?,
            iceberg: contents.iceberg.map(publication::decode_iceberg).transpose()?,
        }),
        ledger: list::decode(contents.ledger)?,
        receipts: list::decode(contents.receipts)?,
        changes: match contents.change_record {
            None => ChangeRecord::Absent,
            Some(StoredRecord::Changes(held)) => ChangeRecord::Held(Box::new(changes::decode(held)?)),
            Some(StoredRecord::ChangesFile(file)) => ChangeRecord::Stored(file.into()),
        },
        unknown_writer_features: stored
            .writer_features
            .into_iter()
            .filter(|name| name != PUBLISHED && name != PRIMARY_KEY)
            .collect(),
        next_ids: NextIds {
            field: stored.next_field_id,
            fragment: stored.next_fragment_id,
            index: stored.next_index_id,
        },
    })
}
