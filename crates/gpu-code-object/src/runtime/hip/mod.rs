//! How one release of HIP loads from a container.
//!
//! It searches by entry ID: in a plain bundle with comgr's lookup or a parser of its own, and in a
//! compressed one with LLVM's unbundler. Only then does it open the code object, and if the loader
//! refuses that, nothing else is tried.

mod queries;

use super::Search;
use super::mismatch::Obstacle;
use super::outcome::Doubt;
use super::rocm::{self, MAX_PLAIN_TABLE, Release, Rule};
use super::table::{Entry, Form, Packing, Table};
use crate::processor;
use crate::target::{Target, Vendor};
use crate::version::Version;

/// A bundle's magic and count of entries, and each entry's offset, size and length of ID.
const HEADER_LEN: usize = 32;
const ROW_LEN: usize = 24;

const TRIPLE: &str = "amdgcn-amd-amdhsa-";

/// The steps of the search, in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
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
    /// The first entry whose row ends past what comgr is shown.
    first_unread: Option<&'a Entry>,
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
            first_unread: (row_ends.position(|end| end > MAX_PLAIN_TABLE))
                .map(|position| &table.entries[position]),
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
        for (entry, doubt) in self.found() {
            search.picks.push(entry);
            search.doubt = search.doubt.or(doubt);
            if doubt.is_none() {
                return search;
            }
        }
        search.may_find_nothing = true;
        search
    }

    /// The entries that are found, the preferred one first.
    fn found(&self) -> Vec<(&'a Entry, Option<Doubt>)> {
        let fit = |entry| Some((entry, self.finds(entry).ok()?));
        let mut found: Vec<_> = match self.lookup {
            Lookup::Comgr | Lookup::Unbundler => self.answers(),
            _ => self.table.entries.iter().filter_map(fit).collect(),
        };
        // HIP's own parser takes the first entry that runs, generic or not, and empty or not.
        if self.lookup != Lookup::OwnParser {
            found.sort_by_key(|(_, (step, _))| *step);
            found.retain(|(entry, _)| !entry.is_empty || !self.has(rocm::ASKS_FOR_SPIRV));
        }
        let doubted = |(entry, (_, doubt))| (entry, doubt);
        found.into_iter().map(doubted).collect()
    }

    /// Whether the entry is sure to be found if no other that fits comes first.
    pub fn can_find(&self, entry: &'a Entry) -> Result<(), Obstacle> {
        self.finds(entry)?;
        match (self.lookup, self.facts.short_id, self.facts.first_unread) {
            (Lookup::Unbundler, Some(id), _) if self.has(rocm::STRICT_IDS) => {
                Err(Obstacle::ShortId(id.to_owned()))
            }
            (Lookup::Comgr, _, Some(first))
                if self.has(rocm::ASKS_FOR_SPIRV) || first.index <= entry.index =>
            {
                Err(Obstacle::LongTable)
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
            Lookup::OwnParser if target.is_some() => self.own_parser_knows(entry)?,
            Lookup::OwnParser => self.own_parser_finds(entry, label, step)?,
            Lookup::Comgr if step == Step::Spirv => {}
            Lookup::Comgr => has_usual_id(entry)?,
            Lookup::Unbundler => self.unbundler_finds(entry, step)?,
        }
        let doubt = match step {
            Step::Generic => self.knows_family(target.unwrap_or(label))?,
            _ => None,
        };
        Ok((step, doubt))
    }

    /// Whether HIP's own parser can tell the target from the code.
    fn own_parser_knows(&self, entry: &'a Entry) -> Result<(), Obstacle> {
        let Some(code) = self.holder(entry) else {
            return Ok(());
        };
        if matches!(code.version, Some(Version::CodeObject(5..))) {
            self.require(rocm::CODE_OBJECT_V5)?;
        }
        if code.own_target.as_ref().is_some_and(is_gfx1152_or_1153) {
            self.require(rocm::GENERIC_FOR_GFX1152)?;
        }
        Ok(())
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
        if !self.has(rocm::GENERIC) {
            return Ok(());
        }
        // It compares a label as generic if the code is, unless the label is the GPU's whole name.
        match self.code_at(entry) {
            Some(own) if is_generic(own) != is_generic(label) && label != self.gpu => {
                Err(Obstacle::HoldsOther(own.clone()))
            }
            None if entry.is_empty && is_generic(label) => Err(Obstacle::Empty),
            _ => Ok(()),
        }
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

    fn code_at(&self, entry: &'a Entry) -> Option<&'a Target> {
        self.holder(entry)?.own_target.as_ref()
    }

    /// The entry whose code is at this one's offset, which an empty entry shares with the next.
    fn holder(&self, entry: &'a Entry) -> Option<&'a Entry> {
        let entries = &self.table.entries;
        let from = &entries[entries.partition_point(|it| it.index < entry.index)..];
        let next = || {
            from.iter()
                .take(MAX_PLAIN_TABLE / ROW_LEN)
                .find(|it| !it.is_empty)
        };
        if entry.is_empty { next() } else { Some(entry) }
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
        if is_gfx1152_or_1153(self.gpu) {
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
        if entry.label.as_ref().is_some_and(Target::is_spirv) {
            self.require(rocm::SPIRV)?;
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
        lacking_feature(image, self.gpu).map_or(Ok(step), Err)
    }
}

/// The first feature that `image` needs and `gpu` does not have.
fn lacking_feature(image: &Target, gpu: &Target) -> Option<Obstacle> {
    let mut pairs = (image.features().named().into_iter()).zip(gpu.features().named());
    pairs.find_map(|((name, needed), (_, actual))| {
        let on = needed.filter(|&on| actual != Some(on))?;
        Some(Obstacle::Feature(name, on))
    })
}

fn is_gfx1152_or_1153(target: &Target) -> bool {
    matches!(target.processor(), "gfx1152" | "gfx1153")
}

fn has_usual_id(entry: &Entry) -> Result<(), Obstacle> {
    match split_id(entry) {
        ("hip" | "hipv4" | "hcc", Some(rest)) if rest.starts_with('-') => Ok(()),
        _ => Err(Obstacle::UnusualId),
    }
}
