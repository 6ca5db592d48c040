//! `-verbose`. LLVM's tests look for these labels in this order.

use std::time::{Duration, Instant};

use obundle_core::wording::grouped;
use offload_bundle::compressed::{Compressed, Header};
use offload_bundle::{Error, Result};

use crate::process::message::print_line;

fn bytes(size: u64) -> String {
    format!("{} bytes", grouped(size))
}

fn print(lines: &[(&str, String)]) {
    lines
        .iter()
        .for_each(|(label, value)| print_line(format_args!("{label}: {value}")));
}

fn print_rates(header: &Header, speed_label: &str, elapsed: Duration) {
    let (plain, stream) = (header.plain_size as f64, header.stream_size() as f64);
    print(&[
        ("Compression rate", format!("{:.2}", plain / stream)),
        (
            "Compression ratio",
            format!("{:.2}%", 100.0 * stream / plain),
        ),
        (
            speed_label,
            format!(
                "{:.2} MB/s",
                plain / f64::from(1 << 20) / elapsed.as_secs_f64()
            ),
        ),
    ]);
}

pub fn uncompressed() {
    print_line("Uncompressed bundle.");
}

pub fn compressed(header: &Header, level: i32, elapsed: Duration) {
    print(&[
        (
            "Compressed bundle format version",
            header.version.to_string(),
        ),
        (
            "Total file size (including headers)",
            bytes(header.total_size),
        ),
        ("Compression method used", header.method.to_string()),
        ("Compression level", level.to_string()),
        ("Binary size before compression", bytes(header.plain_size)),
        ("Binary size after compression", bytes(header.stream_size())),
    ]);
    print_rates(header, "Compression speed", elapsed);
    print(&[("Truncated MD5 hash", format!("{:#018x}", header.hash))]);
}

/// Decodes the bundle just to describe it, since unbundling itself neither hashes nor reads it all.
pub fn decompressed(bundle: &Compressed<'_>) -> Result<()> {
    let (header, started) = (bundle.header(), Instant::now());
    let actual = match bundle.decoder()?.checking_hash().finish() {
        Err(Error::HashMismatch { actual, .. }) => actual,
        finished => finished.map(|()| header.hash)?,
    };
    print(&[(
        "Compressed bundle format version",
        header.version.to_string(),
    )]);
    if header.version > 1 {
        print(&[("Total file size (from header)", bytes(header.total_size))]);
    }
    print(&[
        ("Decompression method", header.method.to_string()),
        ("Size before decompression", bytes(header.stream_size())),
        ("Size after decompression", bytes(header.plain_size)),
    ]);
    print_rates(header, "Decompression speed", started.elapsed());
    print(&[
        ("Stored hash", format!("{:#018x}", header.hash)),
        ("Recalculated hash", format!("{actual:#018x}")),
        (
            "Hashes match",
            if actual == header.hash { "Yes" } else { "No" }.to_owned(),
        ),
    ]);
    Ok(())
}
