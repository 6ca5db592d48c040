//! Edits to the members of a tar stream. A long input is an archive, and a short one a recipe for one.

#![no_main]

use obundle_fuzz::layers::{files, gzip, layer, rewrite};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if data.len() >= 512 {
        rewrite(data, &[data[0]; 4]);
    } else if let Some((choices, recipe)) = data.split_first_chunk::<4>() {
        let recipe = &recipe[..recipe.len().min(24)];
        let old = layer(recipe);
        rewrite(&gzip(&old), choices);
        if let Some(new) = rewrite(&old, choices) {
            assert!(files(&old).is_none() || files(&new).is_some());
        }
    }
});
