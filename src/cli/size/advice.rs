//! What to do about the waste.

use std::cmp::Reverse;

use obundle_core::job::size::{Duplicate, Report};
use obundle_core::wording::counted;

const MAX_EXAMPLES: usize = 3;

pub struct Advice<'a> {
    pub saving: u64,
    pub text: String,
    pub examples: &'a [Duplicate],
}

/// Each kind of waste that comes to at least a hundredth of the device code, with its cure.
pub fn advice(report: &Report) -> Vec<Advice<'_>> {
    let plain = |saving, text: &str| Advice {
        saving,
        text: text.to_owned(),
        examples: &[],
    };
    let waste = &report.waste;
    let repeats = &report.duplicates;
    let copies: u64 = repeats.iter().map(|it| it.copies).sum();
    let (copies, kernels) = (counted(copies, "repeat"), counted(repeats.len(), "kernel"));
    let mut advice = vec![
        plain(
            waste.debug.stored,
            "debug information; build the device code without -g or -lineinfo, or `obundle shrink --drop debug`",
        ),
        plain(
            waste.copies,
            "files that equal another; `obundle shrink --link-duplicates` links them",
        ),
        plain(
            waste.hidden,
            "unpacked, in files that later layers hide; delete a file in the step that adds it",
        ),
        Advice {
            saving: waste.duplicates.stored,
            text: format!(
                "{copies} of {kernels}, compiled into more than one unit; instantiate them in one"
            ),
            examples: &repeats[..repeats.len().min(MAX_EXAMPLES)],
        },
        plain(
            waste.prelink.stored,
            "pre-link code beside its linked result; `obundle shrink --drop prelink` takes out its machine code",
        ),
        plain(
            waste.compression_estimate,
            &match obundle_core::job::rewrite::runtime_options(waste.oldest) {
                options if options.is_empty() => {
                    "by compression, going by a sample; `obundle shrink` does it with no rebuild"
                        .into()
                }
                options => format!(
                    "by compression, going by a sample; `obundle shrink {options}` does it, and older runtimes then cannot load it"
                ),
            },
        ),
    ];
    // The steps of `savings` cover all that needs no rebuild.
    advice.retain(|advice| report.savings.is_none() || !advice.examples.is_empty());
    advice.retain(|advice| advice.saving > report.device.stored / 100);
    advice.sort_by_key(|advice| Reverse(advice.saving));
    advice
}
