//! GPUs by the names that they are sold under.
//!
//! A name matches a product only if nothing in it points to another vendor or generation.

use std::cmp::Reverse;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use super::product_table::PRODUCTS;

/// A product's name and its processor.
type Product = (&'static str, &'static str);

// Brands can be left out wherever they stand.
const AMD_BRANDS: &[&str] = &["amd", "instinct", "radeon"];
const NVIDIA_BRANDS: &[&str] = &[
    "nvidia", "geforce", "tesla", "quadro", "jetson", "agx", "grid", "hgx",
];

/// Words that can be left out at the start: `4090` is an RTX 4090.
const SERIES: &[&str] = &["", "rtx", "gtx", "rx", "pro", "aipro"];

// Endings that do not change the processor. Each comes before any that it starts with.
#[rustfmt::skip]
const AMD_VARIANTS: &[&str] = &[
    "xtx", "xt", "x", "gre", "gpu", "graphics", "pcie", "oam", "oem", "vf", "hf", "mxgpu",
    "series", "edition", "2048sp", "640sp", "dualslot", "duo", "d", "hbm2e", "hbm2", "hbm3e", "hbm3",
];
#[rustfmt::skip]
const NVIDIA_VARIANTS: &[&str] = &[
    "ti", "super", "laptop", "mobile", "embedded", "gpu", "graphics", "pcie", "sxm2", "sxm3",
    "sxm4", "sxm5", "sxm6", "sxm", "nvl16", "nvl", "cnx", "dgxs", "fhhl", "hbm2e", "hbm2", "hbm3e",
    "hbm3", "3e", "gddr6x", "nx", "nvgpu", "generation", "workstation", "server", "edition",
    "maxq", "refresh", "litehashrate", "oem", "boost", "developerkit", "ac", "d", "v2", "x",
];

/// Words that can be left out, but only from a product of these SMs.
const GENERATIONS: &[(&str, RangeInclusive<u32>)] = &[
    ("maxwell", 50..=53),
    ("pascal", 60..=62),
    ("volta", 70..=72),
    ("turing", 75..=75),
    ("ampere", 80..=88),
    ("hopper", 90..=90),
    ("blackwell", 100..=121),
];

/// Every product.
pub(super) fn all() -> impl Iterator<Item = Product> {
    (PRODUCTS.iter())
        .flat_map(|&(processor, names)| names.iter().map(move |&name| (name, processor)))
}

/// Every product, with its key.
static KEYS: LazyLock<Vec<(String, Product)>> =
    LazyLock::new(|| all().map(|product| (key(product.0), product)).collect());

/// A name in lower case without spaces, marks, brands or details of the board.
fn key(name: &str) -> String {
    let is_number = |text: &str| text.parse::<u32>().is_ok();
    // A memory size, or a virtual GPU's profile such as `A10-24Q`.
    let is_size = |word: &str| {
        (["gb", "g", "q", "c"].iter()).any(|unit| word.strip_suffix(unit).is_some_and(is_number))
    };
    let name = name.to_ascii_lowercase();
    // A board number, as in `A100-PG506-207`.
    let name = name.split("-pg").next().unwrap_or_default();
    let mut key: String = (name.split(|c: char| !c.is_alphanumeric()))
        .take_while(|word| !matches!(*word, "mig" | "rev" | "with"))
        .filter(|word| !is_size(word) && !matches!(*word, "tm" | "sff"))
        .collect();
    let generations = GENERATIONS.iter().map(|(word, _)| word);
    for word in AMD_BRANDS.iter().chain(NVIDIA_BRANDS).chain(generations) {
        if key.contains(word) {
            key = key.replace(word, "");
        }
    }
    key
}

/// The product that `name` stands for.
pub(super) fn find(name: &str) -> Option<Product> {
    let name = name.to_ascii_lowercase();
    // `5.0 6.0` is no RTX 5060.
    if !name.contains(char::is_alphabetic) && name.trim().parse::<u32>().is_err() {
        return None;
    }
    if let Some(start) = name.strip_suffix("...") {
        return find_truncated(start);
    }
    // An APU is `Ryzen 7 7840U w/ Radeon 780M`, and some boards have two names: `MI250X/MI250`.
    let name = name.rsplit(" w/").next()?.split('/').next()?;
    let wanted = key(name);
    // The Quadro 6000 is no Quadro RTX 6000.
    let is_exact = name.contains("quadro") && wanted.starts_with(|c: char| c.is_ascii_digit());
    let series = if is_exact { &SERIES[..1] } else { SERIES };
    let mut matches = series.iter().map(|series| {
        let wanted = format!("{series}{wanted}");
        let fits = |(key, product): &&(String, Product)| {
            let ending = wanted.strip_prefix(key);
            ending.is_some_and(|ending| is_variant(ending, *product)) && admits(name, *product)
        };
        KEYS.iter().filter(fits).collect::<Vec<_>>()
    });
    let mut found = matches.find(|found| !found.is_empty())?;
    found.sort_by_key(|(key, _)| Reverse(key.len()));
    let longest = found.iter().take_while(|(key, _)| *key == found[0].0);
    on_one_processor(longest.map(|(_, product)| *product))
}

/// nvidia-smi's table cuts long names short.
fn find_truncated(start: &str) -> Option<Product> {
    let wanted = key(start);
    let longer = (KEYS.iter())
        .filter(|(key, product)| key.starts_with(&wanted) && admits(start, *product))
        .map(|(_, product)| *product);
    let whole_words = start.rsplit_once([' ', '-']).map(|(words, _)| words);
    let shorter = whole_words.and_then(|words| find(&words.replace("...", "")));
    on_one_processor(shorter.into_iter().chain(longer))
}

/// The first of the products, unless they differ in their processor.
fn on_one_processor(mut products: impl Iterator<Item = Product>) -> Option<Product> {
    let first = products.next()?;
    products.all(|other| other.1 == first.1).then_some(first)
}

fn sm((_, processor): Product) -> Option<u32> {
    processor.strip_prefix("sm_")?.parse().ok()
}

/// Whether the words that [`key`] leaves out of `name` agree with the product.
fn admits(name: &str, product: Product) -> bool {
    let sm = sm(product);
    let other_brands = if sm.is_some() {
        AMD_BRANDS
    } else {
        NVIDIA_BRANDS
    };
    let is_of = |sms: &RangeInclusive<u32>| sm.is_some_and(|sm| sms.contains(&sm));
    // Later generations also have an RTX 3000, 4000, 5000 and 6000.
    let needs_brand = product.0.starts_with("Quadro RTX") && product.0 != "Quadro RTX 8000";
    !other_brands.iter().any(|brand| name.contains(brand))
        && (GENERATIONS.iter()).all(|(word, sms)| !name.contains(word) || is_of(sms))
        && (!needs_brand || name.contains("quadro") || name.contains("turing"))
}

fn is_variant(mut ending: &str, product: Product) -> bool {
    let variants = if sm(product).is_some() {
        NVIDIA_VARIANTS
    } else {
        AMD_VARIANTS
    };
    while let Some(rest) = variants.iter().find_map(|word| ending.strip_prefix(word)) {
        ending = rest;
    }
    ending.is_empty()
}

/// The few of `names` that are the least editing away from `wanted`.
pub(super) fn nearest(wanted: &str, names: impl Iterator<Item = String>) -> Vec<String> {
    let wanted: String = key(wanted).chars().take(64).collect();
    let mut scored: Vec<_> = names
        .map(|name| (strsim::osa_distance(&wanted, &key(&name)), name))
        .collect();
    scored.sort_by_key(|&(distance, _)| distance);
    let least = scored.first().map_or(0, |&(distance, _)| distance);
    let closest = scored
        .into_iter()
        .take_while(|&(distance, _)| distance == least);
    closest.take(6).map(|(_, name)| name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_product_shadows_another() {
        for (name, processor) in all() {
            assert_eq!(find(name), Some((name, processor)));
            let gpu: crate::Gpu = name.parse().unwrap();
            assert_eq!(gpu.target().processor(), processor);
        }
    }
}
