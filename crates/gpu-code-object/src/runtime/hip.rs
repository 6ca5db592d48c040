//! How one release of HIP loads from a container.
//!
//! It searches by entry ID: in a plain bundle with comgr's lookup or a parser of its own, and in a
//! compressed one with LLVM's unbundler. Only then does it open the code object, and if the loader
//! refuses that, nothing else is tried.

use super::Search;
use super::mismatch::Obstacle;
use super::outcome::Doubt;
use super::rocm::{self, MAX_PLAIN_TABLE, Release, Rule};
use super::table::{Entry, Form, Packing, Table};
use super::unbundler;
use crate::processor;
use crate::target::{Target, Vendor};
use crate::version::Version;

/// A bundle's magic and count of entries, and each entry's offset, size and length of ID.
const HEADER_LEN: usize = 32;
const ROW_LEN: usize = 24;

const TRIPLE: &str = "amdgcn-amd-amdhsa-";

/// The steps of the search, in order.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Native,
    Generic,
    Spirv,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Lookup {
    Labels,
    OwnParser,
    Comgr,
    Unbundler,
}

/// The ID under which every HIP finds such code, as clang writes it.
pub fn entry_id(target: &Target, version: Option<Version>) -> String {
    let (kind, triple) = match (target.vendor(), version) {
        (Vendor::Nvidia, _) => ("hip", "nvptx64-nvidia-cuda-"),
        _ if target.is_spirv() => ("hip", "spirv64-amd-amdhsa-"),
        (_, Some(Version::CodeObject(..4))) => ("hip", TRIPLE),
        _ => ("hipv4", TRIPLE),
    };
    format!("{kind}-{triple}-{target}")
}

/// `id` with the fields that it needs in a compressed bundle, if it lacks any. The compilers of
/// ROCm 5 name the host `host-x86_64-unknown-linux`.
pub fn lengthened_id(id: &str) -> Option<String> {
    let missing = 4usize.saturating_sub(id.matches('-').count());
    (missing > 0).then(|| id.to_owned() + &"-".repeat(missing))
}

/// An entry's offload kind, and what follows `amdgcn-amd-amdhsa-` if its triple is that.
fn split_id(entry: &Entry) -> (&str, Option<&str>) {
    let Some(id) = &entry.id else {
        return ("hipv4", Some("-"));
    };
    let (kind, rest) = id.split_once('-').unwrap_or((id, ""));
    (kind, rest.strip_prefix(TRIPLE))
}

fn is_generic(target: &Target) -> bool {
    target.processor().ends_with("-generic")
}

/// What is the same about a table for all GPUs and releases.
#[derive(Clone, Copy)]
pub(super) struct Facts<'a> {
    pub table: &'a Table,
    has_generic_code: bool,
    /// The position of the first entry whose row ends past what comgr is shown.
    first_unread: Option<usize>,
    /// An ID that fails a compressed bundle.
    short_id: Option<&'a str>,
}

impl<'a> Facts<'a> {
    pub fn of(table: &'a Table) -> Facts<'a> {
        let holds_generic = |(entry, label): (&Entry, &Target)| {
            !entry.is_empty && is_generic(entry.own_target.as_ref().unwrap_or(label))
        };
        let mut ids = table.entries.iter().map(|it| it.id.as_deref());
        let mut row_ends = ids.clone().scan(HEADER_LEN, |end, id| {
            *end += ROW_LEN + id.map_or(0, str::len);
            Some(*end)
        });
        Facts {
            table,
            has_generic_code: table.labelled().any(holds_generic),
            first_unread: row_ends.position(|end| end > MAX_PLAIN_TABLE),
            short_id: ids.find_map(|id| id.filter(|id| lengthened_id(id).is_some())),
        }
    }
}

pub(super) struct Hip<'a> {
    gpu: &'a Target,
    release: Release,
    table: &'a Table,
    facts: Facts<'a>,
    lookup: Lookup,
}

impl<'a> Hip<'a> {
    pub fn new(gpu: &'a Target, release: Release, facts: Facts<'a>) -> Self {
        let has_own_parser = rocm::OWN_PARSER.contains(&release)
            || rocm::OWN_PARSER_FOR_GENERIC.contains(&release) && facts.has_generic_code;
        Hip {
            gpu,
            release,
            table: facts.table,
            facts,
            lookup: match facts.table.packing {
                Packing::PlainBundle if has_own_parser => Lookup::OwnParser,
                Packing::PlainBundle => Lookup::Comgr,
                Packing::CompressedBundle { .. } => Lookup::Unbundler,
                _ => Lookup::Labels,
            },
        }
    }

    fn has(&self, rule: Rule) -> bool {
        rule.contains(&self.release)
    }

    fn require(&self, rule: Rule) -> Result<(), Obstacle> {
        if rule.contains(&self.release) {
            Ok(())
        } else {
            Err(Obstacle::OldRocm(rocm::first_version(&rule)))
        }
    }

    pub fn search(&self) -> Search<'a> {
        let mut search = Search::default();
        let found = self.found();
        for step in [Step::Native, Step::Generic, Step::Spirv] {
            // HIP's own parser takes the first entry that runs, generic or not.
            let is_own_parser = self.lookup == Lookup::OwnParser;
            let mut due = found
                .iter()
                .filter(|(_, (when, _))| *when == step || is_own_parser);
            // An empty entry counts as none, except to the first lookups.
            let is_skipped =
                |entry: &Entry| entry.is_empty && !is_own_parser && self.has(rocm::WHOLE_TABLE);
            let pick = match self.lookup {
                Lookup::Unbundler => due.next().filter(|(entry, _)| !is_skipped(entry)),
                _ => due.find(|(entry, _)| !is_skipped(entry)),
            };
            if let Some(&(entry, (_, doubt))) = pick {
                search.picks.push(entry);
                search.doubt = search.doubt.or(doubt);
                if doubt.is_none() {
                    return search;
                }
            }
        }
        search.may_find_nothing = true;
        search
    }

    /// The entries that fit a query, in the order in which they are met.
    fn found(&self) -> Vec<(&'a Entry, (Step, Option<Doubt>))> {
        let fit = |entry| Some((entry, self.finds(entry).ok()?));
        if self.lookup != Lookup::Unbundler {
            return self.table.entries.iter().filter_map(fit).collect();
        }
        let (mut found, mut asked) = (Vec::new(), self.queries());
        for entry in unbundler::order(&self.table.entries) {
            let is_short = entry.id.as_deref().and_then(lengthened_id).is_some();
            if asked.is_empty() {
                break;
            } else if is_short && self.has(rocm::STRICT_IDS) {
                return Vec::new();
            } else if let Some((entry, (step, doubt))) = fit(entry) {
                asked.retain(|it| *it != step || self.asks_twice(step));
                found.push((entry, (step, doubt)));
            }
        }
        found
    }

    /// What HIP asks the unbundler for, which stops once it has found all of that.
    fn queries(&self) -> Vec<Step> {
        let family = processor::by_name(self.gpu.processor()).and_then(|it| it.generic);
        let family = family.and_then(|name| name.parse().ok());
        // It also asks for generic code with sramecc, which cannot exist.
        let is_asked = |it: &Target| {
            matches!(
                self.knows_family(it),
                Ok(_) | Err(Obstacle::GenericLacksSramecc)
            )
        };
        let generic = family.filter(is_asked);
        let spirv = self.has(rocm::COMPRESSED_SPIRV).then_some(Step::Spirv);
        let queries = [Some(Step::Native), generic.map(|_| Step::Generic), spirv];
        queries.into_iter().flatten().collect()
    }

    /// Whether it asks under two IDs, of which a bundle has one.
    fn asks_twice(&self, step: Step) -> bool {
        let mut features = self.gpu.features().named().into_iter();
        step == Step::Spirv || step == Step::Generic && features.any(|(_, on)| on.is_some())
    }

    /// Whether the entry is sure to be found if no other that fits comes first.
    pub fn can_find(&self, entry: &'a Entry) -> Result<(), Obstacle> {
        self.finds(entry)?;
        match self.facts.short_id {
            Some(id) if self.lookup == Lookup::Unbundler && self.has(rocm::STRICT_IDS) => {
                Err(Obstacle::ShortId(id.to_owned()))
            }
            _ => Ok(()),
        }
    }

    fn finds(&self, entry: &'a Entry) -> Result<(Step, Option<Doubt>), Obstacle> {
        let label = entry.label.as_ref().ok_or(Obstacle::Processor)?;
        let (kind, _) = split_id(entry);
        // The IDs of these kinds once had no features, so HIP's own parser asks the code.
        let goes_by_code = self.lookup == Lookup::OwnParser && matches!(kind, "hip" | "hcc");
        let target = goes_by_code.then(|| self.code_at(entry)).flatten();
        let step = self.runs(target.unwrap_or(label))?;
        if entry.form == Form::NeedsLinking {
            return Err(Obstacle::NeedsLinking);
        }
        match self.lookup {
            Lookup::Labels if self.table.packing == Packing::Kpack => self.require(rocm::KPACK)?,
            Lookup::Labels => {}
            Lookup::OwnParser if target.is_some() => {}
            Lookup::OwnParser => self.own_parser_finds(entry, label, step)?,
            Lookup::Comgr => self.comgr_finds(entry, step)?,
            Lookup::Unbundler => self.unbundler_finds(entry, step)?,
        }
        let doubt = match step {
            Step::Native => None,
            Step::Generic => self.knows_family(target.unwrap_or(label))?,
            Step::Spirv => self.require(rocm::SPIRV).map(|()| None)?,
        };
        Ok((step, doubt))
    }

    fn own_parser_finds(
        &self,
        entry: &'a Entry,
        label: &Target,
        step: Step,
    ) -> Result<(), Obstacle> {
        if step == Step::Spirv {
            return self.require(rocm::COMPRESSED_SPIRV);
        }
        has_usual_id(entry)?;
        // It compares a label as generic if the code is, unless the label is the GPU's whole name.
        match self.code_at(entry) {
            Some(own) if is_generic(own) != is_generic(label) && label != self.gpu => {
                Err(Obstacle::HoldsOther(own.clone()))
            }
            None if entry.is_empty && is_generic(label) => Err(Obstacle::Empty),
            _ => Ok(()),
        }
    }

    fn comgr_finds(&self, entry: &Entry, step: Step) -> Result<(), Obstacle> {
        if step != Step::Spirv {
            has_usual_id(entry)?;
        }
        let is_unread = self.facts.first_unread.is_some_and(|first| {
            self.has(rocm::WHOLE_TABLE) || self.table.entries[first].index <= entry.index
        });
        if is_unread {
            return Err(Obstacle::LongTable);
        }
        Ok(())
    }

    fn unbundler_finds(&self, entry: &Entry, step: Step) -> Result<(), Obstacle> {
        if let Packing::CompressedBundle { header, is_zstd } = self.table.packing {
            match (header, is_zstd) {
                (1, false) | (2, _) => self.require(rocm::COMPRESSED)?,
                (3, _) => self.require(rocm::HEADER_3)?,
                _ => return Err(Obstacle::Header(header)),
            }
        }
        let is_strict = self.has(rocm::STRICT_IDS);
        match step {
            Step::Native => {}
            Step::Generic => self.require(rocm::COMPRESSED_GENERIC)?,
            Step::Spirv => return self.require(rocm::COMPRESSED_SPIRV),
        }
        match split_id(entry) {
            ("hip" | "hipv4" | "openmp", Some(rest)) if !(is_strict && rest.starts_with("gfx")) => {
                Ok(())
            }
            _ => Err(Obstacle::UnusualId),
        }
    }

    /// The target of the code at an entry's offset, which an empty entry shares with the next.
    fn code_at(&self, entry: &'a Entry) -> Option<&'a Target> {
        let entries = &self.table.entries;
        let from = &entries[entries.partition_point(|it| it.index < entry.index)..];
        let next = || {
            from.iter()
                .take(MAX_PLAIN_TABLE / ROW_LEN)
                .find(|it| !it.is_empty)
        };
        let holder = if entry.is_empty { next()? } else { entry };
        holder.own_target.as_ref()
    }

    /// Whether HIP asks for code of the GPU's `generic` processor.
    fn knows_family(&self, generic: &Target) -> Result<Option<Doubt>, Obstacle> {
        self.require(rocm::GENERIC)?;
        let [Some(member), Some(generic)] =
            [self.gpu, generic].map(|target| processor::by_name(target.processor()))
        else {
            return Err(Obstacle::NotInFamily);
        };
        if self.table.packing == Packing::Bare {
            return Ok(None);
        }
        if matches!(member.name, "gfx1152" | "gfx1153") {
            self.require(rocm::GENERIC_FOR_GFX1152)?;
        }
        if member.has_sramecc() && !generic.has_sramecc() && self.has(rocm::GENERIC_NEEDS_SRAMECC) {
            return Err(Obstacle::GenericLacksSramecc);
        }
        Ok(member.is_new_to_family().then_some(Doubt::NewToFamily))
    }

    /// Whether the payload loads once it has been found.
    pub fn can_load(&self, entry: &Entry) -> Result<(), Obstacle> {
        if entry.is_empty {
            return Err(Obstacle::Empty);
        }
        if let Some(own) = &entry.own_target {
            match self.runs(own) {
                Ok(Step::Generic) => self.require(rocm::GENERIC)?,
                Ok(_) => {}
                Err(_) => return Err(Obstacle::HoldsOther(own.clone())),
            }
        }
        match entry.version {
            Some(Version::CodeObject(..=3)) if !self.has(rocm::CODE_OBJECT_V3) => {
                return Err(Obstacle::OldCodeObject);
            }
            Some(Version::CodeObject(5)) => self.require(rocm::CODE_OBJECT_V5)?,
            Some(Version::CodeObject(6..)) => self.require(rocm::CODE_OBJECT_V6)?,
            _ => {}
        }
        (entry.defect.clone()).map_or(Ok(()), |defect| Err(Obstacle::Defect(defect)))
    }

    /// Whether code for `image` suits the GPU's processor and features.
    fn runs(&self, image: &Target) -> Result<Step, Obstacle> {
        let step = if image.vendor() != Vendor::Amd {
            return Err(Obstacle::Vendor);
        } else if image.is_spirv() {
            Step::Spirv
        } else if image.processor() == self.gpu.processor() {
            Step::Native
        } else if !is_generic(image) {
            return Err(Obstacle::Processor);
        } else {
            let family = processor::by_name(self.gpu.processor()).and_then(|it| it.generic);
            if family != Some(image.processor()) {
                return Err(Obstacle::NotInFamily);
            }
            Step::Generic
        };
        let needed = image.features().named().into_iter();
        for ((name, needed), (_, actual)) in needed.zip(self.gpu.features().named()) {
            if let Some(on) = needed.filter(|&on| actual != Some(on)) {
                return Err(Obstacle::Feature(name, on));
            }
        }
        Ok(step)
    }
}

fn has_usual_id(entry: &Entry) -> Result<(), Obstacle> {
    match split_id(entry) {
        ("hip" | "hipv4" | "hcc", Some(rest)) if rest.starts_with('-') => Ok(()),
        _ => Err(Obstacle::UnusualId),
    }
}
