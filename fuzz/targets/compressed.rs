#![no_main]

use offload_bundle::Result;
use offload_bundle::compressed::Compressed;

fn read(data: &[u8]) -> Result<()> {
    let limits = obundle_fuzz::limits();
    let bundle = Compressed::parse(data, &limits)?;
    let header = bundle.header();
    assert!(header.stream_size() < header.total_size && header.total_size <= data.len() as u64);
    let mut decoder = bundle.decoder()?.checking_hash();
    if let Some(last) = (bundle.table(&limits)?).and_then(|table| table.into_entries().pop()) {
        assert!(last.offset + last.size <= header.plain_size);
        decoder.skip_to(last.offset)?;
        decoder.fill(&mut vec![0; last.size as usize])?;
    }
    decoder.finish()
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| drop(read(data)));
