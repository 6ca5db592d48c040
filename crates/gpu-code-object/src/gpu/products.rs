//! GPUs by the names that they are sold under.

use std::sync::LazyLock;

/// Each processor with its products. Variants that share a processor, such as
/// the "Ti" or the "80GB", need no row.
#[rustfmt::skip]
static PRODUCTS: &[(&str, &[&str])] = &[
    ("gfx803", &["MI6", "MI8", "RX 460", "RX 470", "RX 480", "RX 560", "RX 570", "RX 580",
        "RX 590", "R9 Fury", "R9 Nano"]),
    ("gfx900", &["MI25", "RX Vega 56", "RX Vega 64", "Radeon Pro WX 9100"]),
    ("gfx906", &["MI50", "MI60", "Radeon VII", "Radeon Pro VII"]),
    ("gfx908", &["MI100"]),
    ("gfx90a", &["MI200", "MI210", "MI250", "MI250X"]),
    ("gfx942", &["MI300", "MI300A", "MI300X", "MI308X", "MI325X"]),
    ("gfx950", &["MI350", "MI350X", "MI355X"]),
    ("gfx1010", &["RX 5600", "RX 5700", "Radeon Pro W5700"]),
    ("gfx1011", &["Radeon Pro V520"]),
    ("gfx1012", &["RX 5300", "RX 5500", "Radeon Pro W5500"]),
    ("gfx1030", &["RX 6800", "RX 6900", "RX 6950", "Radeon Pro W6800", "Radeon Pro V620"]),
    ("gfx1031", &["RX 6700", "RX 6750", "RX 6700M", "RX 6800M"]),
    ("gfx1032", &["RX 6600", "RX 6650", "RX 6600M", "Radeon Pro W6600"]),
    ("gfx1033", &["Steam Deck"]),
    ("gfx1034", &["RX 6400", "RX 6500", "Radeon Pro W6400"]),
    ("gfx1035", &["Radeon 660M", "Radeon 680M"]),
    ("gfx1100", &["RX 7900", "Radeon Pro W7800", "Radeon Pro W7900"]),
    ("gfx1101", &["RX 7700", "RX 7800", "Radeon Pro W7700", "Radeon Pro V710"]),
    ("gfx1102", &["RX 7600", "RX 7700S", "Radeon Pro W7500", "Radeon Pro W7600"]),
    ("gfx1103", &["Radeon 740M", "Radeon 760M", "Radeon 780M"]),
    ("gfx1150", &["Radeon 880M", "Radeon 890M", "Strix Point"]),
    ("gfx1151", &["Radeon 8050S", "Radeon 8060S", "Strix Halo"]),
    ("gfx1152", &["Radeon 840M", "Radeon 860M"]),
    ("gfx1200", &["RX 9060"]),
    ("gfx1201", &["RX 9070", "Radeon AI Pro R9700"]),
    ("sm_30", &["K10", "GTX 680", "GTX 770"]),
    ("sm_32", &["Jetson TK1"]),
    ("sm_35", &["K20", "K40", "GTX 780"]),
    ("sm_37", &["K80"]),
    ("sm_50", &["M10", "GTX 750"]),
    ("sm_52", &["M40", "M60", "GTX 950", "GTX 960", "GTX 970", "GTX 980", "GTX Titan X"]),
    ("sm_53", &["Jetson Nano", "Jetson TX1"]),
    ("sm_60", &["P100", "GP100"]),
    ("sm_61", &["P4", "P40", "GT 1030", "GTX 1050", "GTX 1060", "GTX 1070", "GTX 1080",
        "Titan Xp", "Quadro P4000", "Quadro P5000", "Quadro P6000"]),
    ("sm_62", &["Jetson TX2"]),
    ("sm_70", &["V100", "V100S", "GV100", "Titan V"]),
    ("sm_72", &["Jetson Xavier"]),
    ("sm_75", &["T4", "T4G", "GTX 1650", "GTX 1660", "RTX 2060", "RTX 2070", "RTX 2080",
        "Titan RTX", "Quadro RTX 4000", "Quadro RTX 5000", "Quadro RTX 6000", "Quadro RTX 8000"]),
    ("sm_80", &["A30", "A100", "A800"]),
    ("sm_86", &["A2", "A10", "A10G", "A16", "A40", "RTX 2050", "RTX 3050", "RTX 3060", "RTX 3070",
        "RTX 3080", "RTX 3090", "RTX A2000", "RTX A4000", "RTX A4500", "RTX A5000", "RTX A6000"]),
    ("sm_87", &["Jetson Orin", "Jetson Orin Nano"]),
    ("sm_89", &["L4", "L20", "L40", "L40S", "RTX 4050", "RTX 4060", "RTX 4070", "RTX 4080",
        "RTX 4090", "RTX 2000 Ada", "RTX 4000 Ada", "RTX 5000 Ada", "RTX 6000 Ada"]),
    ("sm_90", &["H20", "H100", "H200", "H800", "GH200"]),
    ("sm_100", &["B100", "B200", "GB200"]),
    ("sm_103", &["B300", "GB300"]),
    ("sm_110", &["Jetson Thor"]),
    ("sm_120", &["RTX 5050", "RTX 5060", "RTX 5070", "RTX 5080", "RTX 5090", "RTX Pro 4000",
        "RTX Pro 5000", "RTX Pro 6000"]),
    ("sm_121", &["GB10", "DGX Spark"]),
];

/// Words that can be left out wherever they stand.
const BRANDS: &[&str] = &[
    "amd", "nvidia", "geforce", "instinct", "radeon", "tesla", "quadro", "jetson", "agx",
];

/// Words that can be left out at the start: `4090` is an RTX 4090.
const SERIES: &[&str] = &["", "rtx", "gtx", "rx", "pro", "aipro"];

/// Endings that do not change the processor. `xtx` must come before `xt`.
#[rustfmt::skip]
const VARIANTS: &[&str] = &[
    "xtx", "xt", "gre", "ti", "super", "laptop", "gpu", "graphics", "pcie", "sxm2", "sxm3", "sxm4",
    "sxm5", "sxm", "nvl", "oam", "hbm2e", "hbm2", "hbm3e", "hbm3", "nx", "generation", "blackwell",
    "workstation", "server", "edition", "maxq",
];

/// Every product, with its processor.
pub(super) fn all() -> impl Iterator<Item = (&'static str, &'static str)> {
    (PRODUCTS.iter())
        .flat_map(|&(processor, names)| names.iter().map(move |&name| (name, processor)))
}

/// A name in lower case without spaces, marks, brands or a memory size.
pub(super) fn key(name: &str) -> String {
    let is_memory_size = |word: &str| {
        word.strip_suffix("gb")
            .is_some_and(|n| n.parse::<u32>().is_ok())
    };
    let name = name.to_ascii_lowercase();
    let words = name.split(|c: char| !c.is_alphanumeric());
    let mut key: String = words
        .filter(|word| !is_memory_size(word) && *word != "tm")
        .collect();
    for brand in BRANDS {
        if key.contains(brand) {
            key = key.replace(brand, "");
        }
    }
    key
}

/// The product that `name` stands for, with its processor.
pub(super) fn find(name: &str) -> Option<(&'static str, &'static str)> {
    static KEYS: LazyLock<Vec<String>> =
        LazyLock::new(|| all().map(|(product, _)| key(product)).collect());
    // Drivers give some boards two names: `MI250X/MI250`.
    let wanted = key(name.split('/').next()?);
    SERIES.iter().find_map(|series| {
        let wanted = format!("{series}{wanted}");
        let fits = |key: &String| wanted.strip_prefix(key).is_some_and(is_variant);
        all().nth(KEYS.iter().position(fits)?)
    })
}

fn is_variant(mut ending: &str) -> bool {
    while let Some(rest) = VARIANTS.iter().find_map(|word| ending.strip_prefix(word)) {
        ending = rest;
    }
    ending.is_empty()
}

/// The few of `names` that are the least editing away from `wanted`.
pub(super) fn nearest(wanted: &str, names: impl Iterator<Item = String>) -> Vec<String> {
    let wanted = key(wanted);
    let mut scored: Vec<_> = names
        .map(|name| (edit_distance(&wanted, &key(&name)), name))
        .collect();
    scored.sort_by_key(|&(distance, _)| distance);
    let least = scored.first().map_or(0, |&(distance, _)| distance);
    let closest = scored
        .into_iter()
        .take_while(|&(distance, _)| distance == least);
    closest.take(6).map(|(_, name)| name).collect()
}

/// Insertions, deletions, changes and swaps of neighbours each count one.
fn edit_distance(a: &str, b: &str) -> usize {
    let (a, b) = (&a.as_bytes()[..a.len().min(64)], b.as_bytes());
    // The distances from three successive prefixes of `a` to each prefix of `b`.
    let mut row: Vec<usize> = (0..=b.len()).collect();
    let (mut last, mut before_last) = (row.clone(), row.clone());
    for i in 0..a.len() {
        (before_last, last, row) = (last, row, before_last);
        row[0] = i + 1;
        for j in 0..b.len() {
            let change = last[j] + usize::from(a[i] != b[j]);
            row[j + 1] = change.min(last[j + 1] + 1).min(row[j] + 1);
            if i > 0 && j > 0 && [a[i - 1], a[i]] == [b[j], b[j - 1]] {
                row[j + 1] = row[j + 1].min(before_last[j - 1] + 1);
            }
        }
    }
    row[b.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_slip_counts_one() {
        for slip in ["mi10", "mi1000", "mi200", "im100", "mi010"] {
            assert_eq!(edit_distance(slip, "mi100"), 1, "{slip}");
        }
        assert_eq!(edit_distance("", "mi100"), 5);
        assert_eq!(edit_distance("kitten", "sitting"), 3);
    }

    #[test]
    fn no_product_shadows_another() {
        for (name, processor) in all() {
            assert_eq!(find(name), Some((name, processor)));
            let gpu: crate::Gpu = name.parse().unwrap();
            assert_eq!(gpu.target().processor(), processor);
        }
    }
}
