//! `-verbose`. LLVM's tests look for these labels in this order.

use std::fmt::Display;
use std::time::{Duration, Instant};

use obundle_core::wording::grouped;
use offload_bundle::compressed::{Compressed, Header};
use offload_bundle::{Error, Result};

use crate::process::message::print_line;

fn bytes(size: u64) -> String {
    format!("{} bytes", grouped(size))
}

fn print(label: &str, value: impl Display) {
    print_line(format_args!("{label}: {value}"));
}

fn print_rates(header: &Header, speed_label: &str, elapsed: Duration) {
    let (plain, stream) = (header.plain_size as f64, header.stream_size() as f64);
    let (percent, megabytes) = (100.0 * stream / plain, plain / f64::from(1 << 20));
    let speed = megabytes / elapsed.as_secs_f64();
    print("Compression rate", format!("{:.2}", plain / stream));
    print("Compression ratio", format!("{percent:.2}%"));
    print(speed_label, format!("{speed:.2} MB/s"));
}

pub fn uncompressed() {
    print_line("Uncompressed bundle.");
}

pub fn compressed(header: &Header, level: i32, elapsed: Duration) {
    let total = bytes(header.total_size);
    print("Compressed bundle format version", header.version);
    print("Total file size (including headers)", total);
    print("Compression method used", header.method);
    print("Compression level", level);
    print("Binary size before compression", bytes(header.plain_size));
    print("Binary size after compression", bytes(header.stream_size()));
    print_rates(header, "Compression speed", elapsed);
    print("Truncated MD5 hash", format!("{:#018x}", header.hash));
}

/// Decodes the bundle just to describe it, since unbundling itself neither hashes nor reads it all.
pub fn decompressed(bundle: &Compressed<'_>) -> Result<()> {
    let (header, started) = (bundle.header(), Instant::now());
    let actual = match bundle.decoder()?.checking_hash().finish() {
        Err(Error::HashMismatch { actual, .. }) => actual,
        finished => finished.map(|()| header.hash)?,
    };
    print("Compressed bundle format version", header.version);
    if header.version > 1 {
        print("Total file size (from header)", bytes(header.total_size));
    }
    print("Decompression method", header.method);
    print("Size before decompression", bytes(header.stream_size()));
    print("Size after decompression", bytes(header.plain_size));
    print_rates(header, "Decompression speed", started.elapsed());
    print("Stored hash", format!("{:#018x}", header.hash));
    print("Recalculated hash", format!("{actual:#018x}"));
    let is_same = actual == header.hash;
    print("Hashes match", if is_same { "Yes" } else { "No" });
    Ok(())
}
