//! What HIP asks comgr for, and which entry answers each query.

use super::{Hip, Lookup, Step, TRIPLE, is_gfx1152_or_1153, lacking_feature, lengthened_id};
use crate::processor;
use crate::runtime::outcome::Doubt;
use crate::runtime::table::{Entry, Form};
use crate::runtime::{rocm, unbundler};
use crate::target::{Features, Target};

const SPIRV_IDS: [&str; 2] = [
    "hipv4-spirv64-amd-amdhsa--amdgcnspirv",
    "hipv4-spirv64-amd-amdhsa-unknown-amdgcnspirv",
];

impl<'a> Hip<'a> {
    /// Each entry answers the first open query that it fits. The search ends once there have been
    /// as many answers as queries, and fails if it meets an entry that it cannot read before that.
    pub(super) fn answers(&self) -> Vec<(&'a Entry, (Step, Option<Doubt>))> {
        let queries = self.queries();
        let (entries, asked) = match self.lookup {
            Lookup::Unbundler => (
                unbundler::order(&self.table.entries),
                unbundler::order(&queries),
            ),
            _ => (
                self.table.entries.iter().collect(),
                queries.iter().collect(),
            ),
        };
        let (mut answers, mut count) = (vec![None::<(&Entry, _)>; queries.len()], 0);
        for entry in entries {
            if count == queries.len() {
                break;
            } else if self.stumbles_over(entry) {
                return Vec::new();
            }
            let Ok(how) = self.finds(entry) else { continue };
            // To comgr, a query that an empty entry has answered is still open.
            let is_open = |query: &Entry| {
                answers[query.index]
                    .is_none_or(|(answer, _)| answer.is_empty && self.lookup == Lookup::Comgr)
            };
            if let Some(query) = (asked.iter()).find(|it| is_open(it) && self.fits(entry, it)) {
                answers[query.index] = Some((entry, how));
                count += 1;
            }
        }
        // Of the two spellings of SPIR-V, the one that is asked for last is preferred.
        if queries.iter().any(|it| it.form == Form::Spirv) {
            answers.swap(queries.len() - 2, queries.len() - 1);
        }
        answers.into_iter().flatten().collect()
    }

    /// What HIP asks comgr for, each as the entry that would match exactly.
    fn queries(&self) -> Vec<Entry> {
        let is_compressed = self.lookup == Lookup::Unbundler;
        let mut targets = vec![self.gpu.clone()];
        let family = processor::by_name(self.gpu.processor()).and_then(|it| it.generic);
        if let Some(family) = family.filter(|_| self.knows_own_family()) {
            let features = self.gpu.features();
            if self.has(rocm::GENERIC_NEEDS_SRAMECC) {
                targets.push(Target::amdgpu(family, features));
            } else if is_compressed && self.has(rocm::GENERIC) {
                for sramecc in [None].into_iter().chain(features.sramecc.map(Some)) {
                    for xnack in [None].into_iter().chain(features.xnack.map(Some)) {
                        targets.push(Target::amdgpu(family, Features { sramecc, xnack }));
                    }
                }
            }
        }
        let named = |target| (format!("hipv4-{TRIPLE}-{target}"), Some(target));
        let mut ids: Vec<(String, Option<Target>)> = targets.into_iter().map(named).collect();
        if self.has(rocm::COMPRESSED_SPIRV) || !is_compressed && self.has(rocm::ASKS_FOR_SPIRV) {
            ids.extend(SPIRV_IDS.map(|id| (id.to_owned(), None)));
        }
        let query = |(index, (id, label)): (usize, (String, Option<Target>))| Entry {
            index,
            id: Some(id),
            form: label.as_ref().map_or(Form::Spirv, |_| Form::MachineCode),
            label,
            ..Entry::default()
        };
        ids.into_iter().enumerate().map(query).collect()
    }

    /// Whether an entry that suits the GPU also suits this query.
    fn fits(&self, entry: &Entry, query: &Entry) -> bool {
        let is_unknown = |it: &Entry| it.id.as_ref().is_some_and(|id| id.contains("-unknown-"));
        match (&entry.label, &query.label) {
            (Some(label), Some(asked)) => {
                label.processor() == asked.processor() && lacking_feature(label, asked).is_none()
            }
            (Some(label), None) if label.is_spirv() => {
                self.has(rocm::COMPRESSED_SPIRV) || is_unknown(entry) == is_unknown(query)
            }
            _ => false,
        }
    }

    fn stumbles_over(&self, entry: &Entry) -> bool {
        if self.lookup == Lookup::Unbundler {
            self.has(rocm::STRICT_IDS) && entry.id.as_deref().and_then(lengthened_id).is_some()
        } else {
            (self.facts.first_unread).is_some_and(|first| std::ptr::eq(first, entry))
        }
    }

    fn knows_own_family(&self) -> bool {
        !is_gfx1152_or_1153(self.gpu) || self.has(rocm::GENERIC_FOR_GFX1152)
    }
}
