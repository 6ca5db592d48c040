//! The limits on what an input may declare. Variables set them, since a build cannot add flags.

use anyhow::{Context, Result, bail};

#[derive(Clone, Copy)]
pub struct Limits {
    pub container: offload_bundle::Limits,
    max_depth: u64,
}

impl Limits {
    pub fn from_environment() -> Result<Limits> {
        let read = |name: &str, default: u64| match std::env::var_os(name) {
            Some(value) if !value.is_empty() => parse_size(&value.to_string_lossy())
                .map_err(anyhow::Error::msg)
                .with_context(|| name.to_owned()),
            _ => Ok(default),
        };
        let mut container = offload_bundle::Limits::default();
        container.max_size = read("OBUNDLE_MAX_SIZE", container.max_size)?;
        container.max_entries = read("OBUNDLE_MAX_ENTRIES", container.max_entries)?;
        // The ceiling keeps the recursion within a thread's stack.
        Ok(Limits {
            container,
            max_depth: read("OBUNDLE_MAX_DEPTH", 8)?.min(100),
        })
    }

    pub fn check_depth(&self, depth: usize) -> Result<()> {
        if depth as u64 > self.max_depth {
            bail!(
                "nested deeper than the limit of {}; OBUNDLE_MAX_DEPTH raises it",
                self.max_depth
            );
        }
        Ok(())
    }
}

/// How to get past `error`, if it is a limit that was hit.
pub fn remedy(error: &anyhow::Error) -> Option<&'static str> {
    error.chain().find_map(|cause| match cause.downcast_ref()? {
        offload_bundle::Error::TooLarge { .. } => Some("OBUNDLE_MAX_SIZE raises it"),
        offload_bundle::Error::TooManyEntries { .. } => Some("OBUNDLE_MAX_ENTRIES raises it"),
        _ => None,
    })
}

/// Whether `OBUNDLE_VERIFY=1` asks for the hash of every compressed bundle that is read.
pub fn hashes_are_demanded() -> bool {
    std::env::var_os("OBUNDLE_VERIFY").is_some_and(|value| value == "1")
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
