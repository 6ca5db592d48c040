//! Follows a kernel across a change of its signature, or of a part of its name that a tool made up.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::kernel::demangle::{template, without_signature};
use crate::kernel::names::{Name, parse_pattern};
use regex::bytes::Regex;

use super::snapshot::Instance;

/// The variants of one kernel on one target. There is at least one.
pub type Variants<'a> = &'a [Instance];

/// A plain number, as in `gemm_128`, is not among these: it usually tells kernels apart.
static GENERATED: LazyLock<Regex> = LazyLock::new(|| {
    let parts = [
        r"(^__omp_offloading_.*_l)\d+", // OpenMP's line number
        r"(#|\$_)\d+",                  // a lambda's number
        r"(^triton_.*_|fusion_)\d+$",   // TorchInductor's and XLA's counters
        r"_(?:\d+[dce]+){2,}\d*$",      // Triton's specialised arguments
        r"\.\d+$",                      // LLVM's suffix for a name that is taken
        r"_[0-9a-f]{8,}(?:_|\b)",       // a hash
    ];
    parse_pattern(&parts.join("|")).expect("the pattern is valid")
});

fn without_generated_parts(name: &str) -> String {
    let name = without_signature(name);
    String::from_utf8_lossy(&GENERATED.replace_all(name.as_bytes(), &b"$1$2$3"[..])).into_owned()
}

/// Takes the pairs that are one kernel out of `removed` and `added`. `kept` are on both sides.
pub fn take<'a>(
    removed: &mut Vec<Variants<'a>>,
    added: &mut Vec<Variants<'a>>,
    kept: &[Variants<'a>],
) -> Vec<(Variants<'a>, Variants<'a>)> {
    let mut pairs = take_unique(removed, added, &[], without_signature);
    pairs.extend(take_unique(removed, added, &[], without_generated_parts));
    // Other template arguments make another kernel, unless the template has only this instance.
    let rivals: Vec<_> = kept
        .iter()
        .copied()
        .chain(pairs.iter().map(|pair| pair.1))
        .collect();
    pairs.extend(take_unique(removed, added, &rivals, template));
    pairs
}

/// Pairs the kernels whose target and `stem` no other kernel of the three lists has.
fn take_unique<'a>(
    removed: &mut Vec<Variants<'a>>,
    added: &mut Vec<Variants<'a>>,
    rivals: &[Variants<'a>],
    stem: fn(&str) -> String,
) -> Vec<(Variants<'a>, Variants<'a>)> {
    if removed.is_empty() || added.is_empty() {
        return Vec::new();
    }
    // A name recurs on every target, and demangling is slow.
    let mut numbers: HashMap<String, usize> = HashMap::new();
    let mut stems: HashMap<&Name, usize> = HashMap::new();
    let mut families: HashMap<_, [Vec<usize>; 3]> = HashMap::new();
    for (side, list) in [&removed[..], added, rivals].into_iter().enumerate() {
        for (index, variants) in list.iter().enumerate() {
            let kernel = &variants[0];
            let number = *stems.entry(&kernel.name).or_insert_with(|| {
                let next = numbers.len();
                *numbers.entry(stem(kernel.name.as_str())).or_insert(next)
            });
            families.entry((kernel.key().0, number)).or_default()[side].push(index);
        }
    }
    let mut pairs = Vec::new();
    for [old, new, rivals] in families.values() {
        if let ([old], [new], []) = (&old[..], &new[..], &rivals[..]) {
            pairs.push((
                std::mem::take(&mut removed[*old]),
                std::mem::take(&mut added[*new]),
            ));
        }
    }
    removed.retain(|variants| !variants.is_empty());
    added.retain(|variants| !variants.is_empty());
    pairs
}

#[cfg(test)]
mod tests {
    use super::without_generated_parts as stem;

    #[test]
    fn generated_parts_are_ignored_and_chosen_ones_are_not() {
        for (old, new) in [
            (
                "__omp_offloading_10_2f_main_l12",
                "__omp_offloading_11_3a_main_l15",
            ),
            ("triton_poi_fused_add_3", "triton_poi_fused_add_12"),
            ("matmul_0d1d2de", "matmul_0d1d2c3de"),
            ("attn_3fa94c01_fwd", "attn_b2207e9d_fwd"),
            ("_Z1kIZ4mainEUlvE_EvT_", "_Z1kIZ4mainEUlvE0_EvT_"),
        ] {
            assert_eq!(stem(old), stem(new));
        }
        for (old, new) in [
            ("gemm_128", "gemm_256"),
            ("conv_2d", "conv_3d"),
            ("triton_poi_fused_add_3", "triton_poi_fused_mul_3"),
            ("_Z1kILi1EEvv", "_Z1kILi2EEvv"),
        ] {
            assert_ne!(stem(old), stem(new));
        }
    }
}
