//! Tests of the public interface, on generated input and on the workspace's fixtures.

mod archives;
mod fatbin;
mod host;
mod ids;
mod layouts;
mod offload_binary;
mod shorten;

use offload_bundle::Entry;
use offload_bundle::host::Object;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

type Entries = Vec<(String, Vec<u8>)>;

fn fixture(name: &str) -> Vec<u8> {
    let path = format!("{}/../../fixtures/{name}", env!("CARGO_MANIFEST_DIR"));
    std::fs::read(&path).unwrap_or_else(|error| panic!("{path}: {error}"))
}

fn section(name: &str, section: &str) -> Vec<u8> {
    let file = fixture(name);
    let object = Object::parse(&file).unwrap();
    let found = object
        .sections()
        .iter()
        .find(|found| found.name == section.as_bytes());
    file[found.unwrap().range.clone().unwrap()].to_vec()
}

/// The same cases on every run, so that a failure is never a matter of luck.
fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Entries with repeated IDs, and with payloads that are empty, zeros or much like markers.
fn entries() -> impl Strategy<Value = Entries> {
    let id = "(host-x86_64-pc-linux-gnu-|hip(v4)?-amdgcn-amd-amdhsa--gfx90[68](:xnack[+-])?)";
    let tricky = "(\n|\r|\0|# |CCOB|__CLANG_OFFLOAD_BUNDLE____START__ ){0,6}";
    let payload = prop_oneof![
        vec(any::<u8>(), 0..300),
        tricky.prop_map(String::into_bytes)
    ];
    vec((id, payload), 0..6)
}

fn borrowed(entries: &Entries) -> Vec<(&str, &[u8])> {
    entries
        .iter()
        .map(|(id, payload)| (&id[..], &payload[..]))
        .collect()
}

fn contents(entries: &[Entry], file: &[u8]) -> Entries {
    entries
        .iter()
        .map(|entry| (entry.id.to_string(), file[entry.range()].to_vec()))
        .collect()
}
