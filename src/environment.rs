//! The settings that variables give, since a build cannot add flags.

use std::path::PathBuf;

use anyhow::{Context, Result};
use obundle_core::{Checks, Limit, Limits};

fn variable(limit: Limit) -> &'static str {
    match limit {
        Limit::Size => "OBUNDLE_MAX_SIZE",
        Limit::Depth => "OBUNDLE_MAX_DEPTH",
        _ => "OBUNDLE_MAX_ENTRIES",
    }
}

pub fn limits() -> Result<Limits> {
    let read = |limit, default: u64| match std::env::var_os(variable(limit)) {
        Some(value) if !value.is_empty() => parse_size(&value.to_string_lossy())
            .map_err(anyhow::Error::msg)
            .context(variable(limit)),
        _ => Ok(default),
    };
    let mut limits = Limits::default();
    limits.max_size = read(Limit::Size, limits.max_size)?;
    limits.max_entries = read(Limit::Entries, limits.max_entries)?;
    limits.max_depth = read(Limit::Depth, limits.max_depth)?;
    Ok(limits)
}

/// Adds to `message` how to get past `limit`, if one was hit.
pub fn with_remedy(message: String, limit: Option<Limit>) -> String {
    match limit {
        Some(limit) => format!("{message}; {} raises it", variable(limit)),
        None => message,
    }
}

/// `OBUNDLE_VERIFY=1` asks for the hash of every compressed bundle that is read.
pub fn checks() -> Checks {
    match std::env::var_os("OBUNDLE_VERIFY").is_some_and(|value| value == "1") {
        true => Checks::Hashes,
        false => Checks::Streams,
    }
}

/// Where the system's own directories are looked for.
pub fn system_root() -> PathBuf {
    let chosen = std::env::var_os("OBUNDLE_SYSROOT").filter(|root| !root.is_empty());
    chosen.map_or_else(|| "/".into(), PathBuf::from)
}

/// Reads `4096`, `64K` or `32GiB`. The units are powers of 1024.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let lower = text.trim().to_ascii_lowercase();
    let (digits, unit) = lower.split_at(
        lower
            .find(|c: char| !c.is_ascii_digit())
            .unwrap_or(lower.len()),
    );
    let unit = unit.trim().trim_end_matches('b').trim_end_matches('i');
    let power = ["", "k", "m", "g", "t"]
        .iter()
        .position(|known| *known == unit);
    (digits.parse::<u64>().ok().zip(power))
        .and_then(|(number, power)| number.checked_mul(1 << (10 * power)))
        .ok_or_else(|| format!("'{text}' is not a number such as 4096, 64K or 32G"))
}
