//! Text as editors and shells save it.

use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

/// `source` as UTF-8, going by its byte order mark. Without one, the bytes pass as they are.
pub fn reader(source: impl Read) -> impl BufRead {
    let mut decoder = DecodeReaderBytesBuilder::new();
    BufReader::new(decoder.utf8_passthru(true).strip_bom(true).build(source))
}
