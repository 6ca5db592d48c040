#![no_main]

use offload_bundle::offload_binary::{Builder, NewImage, OffloadBinary, Record};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let limits = obundle_fuzz::limits();
    let Ok(record) = Record::parse(data, &limits) else {
        return;
    };
    // Callers step from record to record by the size.
    assert!(!record.stored().is_empty());
    let Ok(plain) = record.inflate() else {
        return;
    };
    assert_eq!(plain.len() as u64, record.plain_size());
    let Ok(binary) = OffloadBinary::parse(&plain, &limits) else {
        return;
    };
    for image in binary.images() {
        let mut new = NewImage::like(image, &plain[image.range.clone()]);
        // From version 2 a value may hold a NUL, which version 1 cannot store.
        new.strings.retain(|(_, value)| !value.contains(&0));
        let mut builder = Builder::new();
        builder.push(&new);
        let file = builder.finish().to_vec();
        let again = OffloadBinary::parse(&file, &limits).unwrap();
        assert_eq!(&file[again.images()[0].range.clone()], new.payload);
    }
});
