//! Generates the stored messages from their schema.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=protos/index.proto");
    let mut config = prost_build::Config::new();
    config.extern_path(".pilum.bounds.Bounds", "::pilum_core::value::StoredBounds");
    Ok(config.compile_fds(protox::compile(["index.proto"], ["protos"])?)?)
}
