//! The stores behind `memory://` URLs. Each lasts for as long as anything in this process uses it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use object_store::memory::InMemory;

static STORES: Mutex<BTreeMap<String, Weak<InMemory>>> = Mutex::new(BTreeMap::new());

pub(super) fn store(name: &str) -> Arc<InMemory> {
    let mut stores = STORES.lock().unwrap_or_else(PoisonError::into_inner);
    stores.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
        let store = Arc::new(InMemory::new());
        stores.retain(|_, other| other.strong_count() > 0);
        stores.insert(name.into(), Arc::downgrade(&store));
        store
    })
}
