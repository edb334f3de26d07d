//! Generates the stored messages from their schema.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=protos/pages.proto");
    Ok(prost_build::compile_fds(protox::compile(["pages.proto"], ["protos"])?)?)
}
