//! What earlier releases wrote opens whole.

use crate::inspect::with_fixtures;
use crate::util::fixture_bytes;

#[test]
fn each_stored_file_has_the_code_that_went_into_it() {
    let dir = with_fixtures();
    for (name, original) in [
        ("plain.hipfb", "amd/k908.co"),
        ("header2.hipfb", "amd/k908.co"),
        ("header3.hipfb", "amd/k908.co"),
        ("bundled.o", "amd/k908.co"),
        ("bundled.a", "amd/k908.co"),
        ("k908.img", "amd/k908.co"),
        ("k80.fatbin", "nvidia/k80.cubin"),
        ("shrunk.so", "amd/two.so"),
        ("pruned.so", "amd/two.so --gpu gfx908"),
        ("pruned.whl", "amd/two.so --gpu gfx908"),
    ] {
        dir.write(name, fixture_bytes(&format!("released/{name}")));
        dir.run(&format!("verify {name}")).succeeds();
        dir.run(&format!("diff --exit-code {name} {original}"))
            .succeeds();
    }
}

#[test]
fn a_stored_baseline_is_compared_as_it_is() {
    let dir = with_fixtures();
    for name in ["first.json", "second.json"] {
        dir.write(name, fixture_bytes(&format!("released/{name}")));
        let line = format!("diff --json --fail-on-regression {name} amd/k908.co");
        assert_eq!(dir.run(&line).succeeds().json()["unchanged"], 4);
    }
}
