//! Edits to whole files: whatever is rebuilt must read back.

#![no_main]

use obundle_core::offload_bundle::Method;
use obundle_core::{Cause, Compression, Plan};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some(file) = obundle_fuzz::open(data, |_| ()) else {
        return;
    };
    let Ok(images) = file.images().collect::<Result<Vec<_>, _>>() else {
        return;
    };
    let mut plan = Plan::new();
    plan.keep_layout(data.len().is_multiple_of(5));
    for (number, image) in images.iter().enumerate() {
        let container = image.container().editable();
        let mut compression = Compression::new(Method::Zstd);
        compression.level = 1;
        // A refused edit leaves the plan as it was.
        let _ = match (number + data.len()) % 3 {
            0 if image.is_device_code() => plan.remove_images(&container, &[image.index]),
            1 => plan.compress(&container, compression),
            _ => Ok(()),
        };
    }
    // A result that fails its check is discarded, which is safe. It must never be a panic or a hang.
    if let Ok(rebuilt) = file.rebuild(&plan, &()) {
        let checked = file.check_rebuilt(&plan, rebuilt.contents.to_bytes().unwrap());
        assert!(
            checked
                .as_ref()
                .err()
                .is_none_or(|error| !matches!(error.cause(), Cause::Changed { .. }))
        );
        assert!(checked.is_ok() || !rebuilt.outcome.changed.is_empty());
    }
});
