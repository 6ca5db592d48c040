//! Numbers and lists as people read them.

pub mod printable;
pub mod sheet;

/// `1,234,567`
pub fn grouped(number: impl TryInto<u64>) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// `1 kernel`, `2,048 kernels`
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count => format!("{} {noun}s", grouped(count)),
    }
}

/// `512 B`, `1.3 GB`
pub fn byte_size(bytes: u64) -> String {
    let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    // The margin keeps 999,990 bytes from reading as 1000.0 kB.
    match units
        .into_iter()
        .find(|(unit, _)| bytes as f64 >= unit * 0.99995)
    {
        Some((unit, name)) => format!("{:.1} {name}", bytes as f64 / unit),
        None => format!("{bytes} B"),
    }
}

/// Reads `4096`, `64K`, `1.5G` or `32GiB`. The units are powers of 1024.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let size = parse_size::Config::new()
        .with_binary()
        .parse_size(text.trim());
    size.map_err(|_| format!("'{text}' is not a number such as 4096, 64K or 32G"))
}

/// `A`, `A and B`, `A, B, and C`
pub fn listed(items: &[impl AsRef<str>]) -> String {
    let items: Vec<&str> = items.iter().map(AsRef::as_ref).collect();
    match items.split_last() {
        Some((last, rest @ [_, _, ..])) => format!("{}, and {last}", rest.join(", ")),
        _ => items.join(" and "),
    }
}

/// Ends a list that was cut to fit a screen.
pub fn and_more(hidden: usize) -> String {
    format!("and {} more; --long lists them", grouped(hidden))
}

/// `MI100 (gfx908:sramecc+:xnack-)`, or just the target.
pub fn gpu_label(gpu: &gpu_code_object::Gpu) -> String {
    (gpu.product()).map_or_else(|| gpu.to_string(), |product| format!("{product} ({gpu})"))
}

/// A path as it can be pasted into a shell.
pub fn shell_word(path: &std::path::Path) -> String {
    let text = path.to_string_lossy();
    let is_plain =
        |c: char| c.is_alphanumeric() || "/._-+:".contains(c) || cfg!(windows) && c == '\\';
    match (text.chars().all(is_plain), cfg!(windows)) {
        (true, _) => text.into_owned(),
        (false, true) => format!("\"{text}\""),
        (false, false) => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
