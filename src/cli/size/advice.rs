//! What to do about the waste.

use std::cmp::Reverse;

use obundle_core::kernel::names::Name;
use obundle_core::wording::counted;

use super::tally::Summary;
use super::waste::Repeats;

const MAX_EXAMPLES: usize = 3;

pub struct Advice<'a> {
    pub saving: u64,
    pub text: String,
    pub examples: &'a [(Name, Repeats)],
}

/// Each kind of waste that comes to at least a hundredth of the device code, with its cure.
pub fn advice(summary: &Summary) -> Vec<Advice<'_>> {
    let plain = |saving, text: &str| Advice {
        saving,
        text: text.to_owned(),
        examples: &[],
    };
    let repeats = &summary.repeats;
    let copies: u64 = repeats.iter().map(|(_, repeats)| repeats.copies).sum();
    let (copies, kernels) = (counted(copies, "repeat"), counted(repeats.len(), "kernel"));
    let mut advice = vec![
        plain(
            summary.debug.stored,
            "debug information; build the device code without -g or -lineinfo",
        ),
        Advice {
            saving: summary.repeated().stored,
            text: format!(
                "{copies} of {kernels}, compiled into more than one unit; instantiate them in one"
            ),
            examples: &repeats[..repeats.len().min(MAX_EXAMPLES)],
        },
        plain(
            summary.prelink.stored,
            "pre-link code beside its linked result; only a further device link reads it",
        ),
        plain(
            summary.shrinkable.saving,
            match summary.shrinkable.needs_newer_rocm {
                true => {
                    "by compression, going by a sample; `obundle shrink --rocm 6.2` does it, and ROCm 5 then cannot load it"
                }
                false => {
                    "by compression, going by a sample; `obundle shrink` does it with no rebuild"
                }
            },
        ),
    ];
    advice.retain(|advice| advice.saving > summary.device.stored / 100);
    advice.sort_by_key(|advice| Reverse(advice.saving));
    advice
}
