#![no_main]

use offload_bundle::Result;
use offload_bundle::archive::{self, NewMember};

fn read(data: &[u8]) -> Result<Vec<(&[u8], &[u8])>> {
    let members = archive::members(data)?;
    members
        .map(|member| member.map(|member| (member.name, &data[member.range.unwrap_or(0..0)])))
        .collect()
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Ok(members) = read(data) else {
        return;
    };
    let new = members
        .iter()
        .map(|(name, contents)| NewMember::new(*name, contents));
    if let Ok(plan) = archive::write(new.collect()) {
        let copy = plan.to_vec();
        let contents = read(&copy).unwrap().into_iter().map(|member| member.1);
        assert!(contents.eq(members.iter().map(|member| member.1)));
    }
});
