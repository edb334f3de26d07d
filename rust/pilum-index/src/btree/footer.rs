//! A tree's footer, as it is kept in the cache.

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use pilum_core::cache::Cached;
use prost::Message;

use super::stored;
use crate::proto::{BtreeFooter, Place};
use crate::segment::{MAX_HEIGHT, Page};

/// See [`BtreeFooter`].
pub(super) struct Footer {
    pub root: Bytes,
    pub height: u32,
    pub entries: u64,
    pub nulls: Option<Place>,
    pub bounded_keys: bool,
    pub stored_types: Option<SchemaRef>,
}

impl Page for Footer {
    fn decode(bytes: Bytes) -> Option<Self> {
        let BtreeFooter { root, height, entries, nulls, bounded_keys, stored_types } = Message::decode(bytes).ok()?;
        let stored_types = if stored_types.is_empty() { None } else { Some(stored::decode_types(&stored_types)?) };
        (height <= MAX_HEIGHT).then(|| Self { root: root.into(), height, entries, nulls, bounded_keys, stored_types })
    }
}

impl Cached for Footer {
    fn weight(&self) -> usize {
        self.root.len()
    }
}
