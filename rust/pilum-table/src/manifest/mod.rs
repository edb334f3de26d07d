//! A snapshot as stored bytes.

mod decode;
mod encode;

pub(crate) use decode::decode;
pub(crate) use encode::encode;

const FORMAT_VERSION: u32 = 1;
const DELETIONS: &str = "deletions";
const KNOWN_FEATURES: [&str; 1] = [DELETIONS];
const LOCAL_STORE: &str = "file://";

mod proto {
    include!(concat!(env!("OUT_DIR"), "/pilum.table.rs"));
}
