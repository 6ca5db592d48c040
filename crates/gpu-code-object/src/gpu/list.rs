//! Lists of GPUs, as drivers' tools print them and build systems take them.

use super::device::{Gpu, ParseGpuError, without_triple};
use crate::processor;
use crate::target::{Target, Vendor};

/// What the names in `TORCH_CUDA_ARCH_LIST` stand for.
const GENERATIONS: &[(&str, &[&str])] = &[
    ("kepler+tesla", &["3.7"]),
    ("kepler", &["3.5+ptx"]),
    ("maxwell+tegra", &["5.3"]),
    ("maxwell", &["5.0", "5.2+ptx"]),
    ("pascal", &["6.0", "6.1+ptx"]),
    ("volta+tegra", &["7.2"]),
    ("volta", &["7.0+ptx"]),
    ("turing", &["7.5+ptx"]),
    ("ampere+tegra", &["8.7"]),
    ("ampere", &["8.0", "8.6+ptx"]),
    ("ada", &["8.9+ptx"]),
    ("hopper", &["9.0+ptx"]),
    ("blackwell+tegra", &["11.0"]),
    ("blackwell", &["10.0", "10.3", "12.0", "12.1+ptx"]),
    ("rubin", &["10.7+ptx"]),
];

/// One item of a list of GPUs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ListedGpu {
    /// The word `native`. Finding this machine's GPUs is left to the caller.
    Native,
    /// A GPU, and which code for it was asked for.
    #[non_exhaustive]
    Named {
        /// The GPU.
        gpu: Gpu,
        /// False for `compute_90` and `90-virtual`, which ask for PTX alone.
        machine_code: bool,
        /// The PTX that was asked for: `compute_90a` for `9.0a+PTX` or `90a-virtual`.
        ptx: Option<Target>,
    },
}

/// Parses a list that [`split_gpu_list`] can split. Items that repeat are given once.
///
/// Beyond what [`Gpu`] parses, it takes `8.6+PTX`, `80-real`, `90-virtual` and
/// PyTorch's names of generations, such as `Ampere`. A bare `86` asks for PTX too only
/// where a `-real` or `-virtual` beside it shows that the list is CMake's.
///
/// ```
/// use gpu_code_object::{ListedGpu, parse_gpu_list};
///
/// let list = parse_gpu_list("8.0 8.6+PTX")?;
/// let ListedGpu::Named { gpu, machine_code, ptx, .. } = &list[1] else { unreachable!() };
/// assert_eq!((gpu, *machine_code), (&"sm_86".parse()?, true));
/// assert_eq!(*ptx, "compute_86".parse().ok());
/// # Ok::<(), gpu_code_object::ParseGpuError>(())
/// ```
pub fn parse_gpu_list(text: &str) -> Result<Vec<ListedGpu>, ParseGpuError> {
    let words = split_gpu_list(text);
    let families: Vec<_> = words
        .iter()
        .filter_map(|word| known_processor(word)?.generic)
        .collect();
    let has_suffix = |word: &&str| {
        let word = word.to_ascii_lowercase();
        word.ends_with("-real") || word.ends_with("-virtual")
    };
    let is_from_cmake = words.iter().any(has_suffix);
    let mut list = Vec::new();
    for word in words {
        // ROCm's tools list the CPU as gfx000, and a GPU's generic family after the GPU.
        if word == "gfx000" || known_processor(word).is_some_and(|it| families.contains(&it.name)) {
            continue;
        }
        for word in generation(word).unwrap_or(&[word]) {
            let number = word.strip_suffix(['a', 'f']).unwrap_or(word);
            let item = if is_from_cmake && number.parse::<u32>().is_ok() {
                parse_item(&format!("{word}+ptx"))?
            } else {
                parse_item(word)?
            };
            if !list.contains(&item) {
                list.push(item);
            }
        }
    }
    if list.is_empty() {
        return Err(ParseGpuError::Empty);
    }
    Ok(list)
}

fn known_processor(word: &str) -> Option<&'static processor::Processor> {
    processor::by_name(without_triple(word.split(':').next()?))
}

fn generation(word: &str) -> Option<&'static [&'static str]> {
    let (_, members) = (GENERATIONS.iter()).find(|(name, _)| name.eq_ignore_ascii_case(word))?;
    Some(members)
}

/// A word without its suffix, and whether it asks for machine code and for PTX.
fn split_suffix(word: &str) -> (&str, bool, bool) {
    let without = |suffix: &str| {
        let (name, end) = word.split_at_checked(word.len().checked_sub(suffix.len())?)?;
        end.eq_ignore_ascii_case(suffix).then_some(name)
    };
    let is_virtual = word.to_ascii_lowercase().starts_with("compute");
    match (without("+ptx"), without("-virtual")) {
        (Some(name), _) => (name, true, true),
        (_, Some(name)) => (name, false, true),
        _ => (without("-real").unwrap_or(word), !is_virtual, is_virtual),
    }
}

fn parse_item(word: &str) -> Result<ListedGpu, ParseGpuError> {
    if word.eq_ignore_ascii_case("native") {
        return Ok(ListedGpu::Native);
    }
    let (name, machine_code, wants_ptx) = split_suffix(word);
    let gpu: Gpu = name.parse()?;
    if wants_ptx && gpu.vendor() != Vendor::Nvidia {
        return Err(ParseGpuError::NoSuchFeature {
            processor: gpu.target().processor().to_owned(),
            feature: "PTX",
        });
    }
    let suffix = name.rsplit(|c: char| c.is_ascii_digit()).next();
    let suffix = suffix
        .filter(|_| gpu.product().is_none())
        .unwrap_or_default();
    let target = format!("{gpu}{suffix}").parse::<Target>().ok();
    Ok(ListedGpu::Named {
        ptx: target.filter(|_| wants_ptx).map(|it| it.to_virtual()),
        gpu,
        machine_code,
    })
}

/// The names in a list of GPUs or targets, unparsed, so that globs and entry IDs pass through.
///
/// It splits at commas, semicolons and line ends, and at blanks that are not within a product's
/// name. From the output of `nvidia-smi` (the table, `-L`, `-q`, or `--query-gpu` CSV with
/// its header) and of `rocminfo` it takes the GPUs' names and leaves the rest.
///
/// ```
/// use gpu_code_object::split_gpu_list;
///
/// assert_eq!(split_gpu_list("gfx9* gfx1100;RTX 4090"), ["gfx9*", "gfx1100", "RTX 4090"]);
/// assert_eq!(split_gpu_list("GPU 0: Tesla T4 (UUID: GPU-1b2c)"), ["Tesla T4"]);
/// ```
pub fn split_gpu_list(text: &str) -> Vec<&str> {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    let lines: Vec<_> = lines.filter(|line| !line.is_empty()).collect();
    // A tool may name a GPU in several ways, so the most exact comes first.
    let pickers: [fn(&str) -> Option<&str>; 5] =
        [isa_name, agent_name, product_name, listed_name, table_name];
    let picked = pickers.into_iter().find_map(|pick| {
        let names: Vec<_> = lines.iter().copied().filter_map(pick).collect();
        (!names.is_empty()).then_some(names)
    });
    picked
        .or_else(|| csv_column(&lines))
        .unwrap_or_else(|| lines.into_iter().flat_map(split_line).collect())
}

fn labelled<'a>(line: &'a str, labels: &[&str]) -> Option<&'a str> {
    let (label, value) = line.split_once(':')?;
    labels.contains(&label.trim()).then_some(value.trim())
}

/// rocminfo's `Name: amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-`.
fn isa_name(line: &str) -> Option<&str> {
    labelled(line, &["Name"]).filter(|name| name.contains("-amd-amdhsa-"))
}

/// rocminfo's `Name: gfx90a`.
fn agent_name(line: &str) -> Option<&str> {
    labelled(line, &["Name"]).filter(|name| name.starts_with("gfx"))
}

/// rocminfo's `Marketing Name`, which CPUs have too, and nvidia-smi's `Product Name`.
fn product_name(line: &str) -> Option<&str> {
    let is_cpu = |name: &str| {
        ["EPYC", "Ryzen", "RYZEN", "Intel", "INTEL"]
            .iter()
            .any(|it| name.contains(it))
    };
    labelled(line, &["Marketing Name", "Product Name"]).filter(|name| !is_cpu(name))
}

/// `GPU 0: NVIDIA H100 PCIe (UUID: GPU-...)`.
fn listed_name(line: &str) -> Option<&str> {
    let (index, rest) = line.strip_prefix("GPU ")?.split_once(':')?;
    index.parse::<u32>().ok()?;
    rest.split("(UUID").next().map(str::trim)
}

/// `|   0  NVIDIA H100 PCIe     On  | ...`, where Windows has the driver model for `On`.
fn table_name(line: &str) -> Option<&str> {
    let cell = line.strip_prefix('|')?.split('|').next()?.trim();
    let (index, rest) = cell.split_once(' ')?;
    let (name, mode) = rest.rsplit_once(' ')?;
    let is_gpu_row = index.parse::<u32>().is_ok()
        && matches!(mode, "On" | "Off" | "N/A" | "WDDM" | "TCC" | "MCDM")
        && !name.trim_start().starts_with("N/A");
    is_gpu_row.then_some(name.trim())
}

/// The compute capabilities, or else the names, from `nvidia-smi --query-gpu=... --format=csv`.
fn csv_column<'a>(lines: &[&'a str]) -> Option<Vec<&'a str>> {
    let (header, rows) = lines.split_first()?;
    let position = |name: &str| header.split(',').position(|field| field.trim() == name);
    let column = position("compute_cap").or_else(|| position("name"))?;
    let field = |row: &&'a str| row.split(',').nth(column).unwrap_or(row).trim();
    Some(rows.iter().map(field).collect())
}

fn split_line(line: &str) -> impl Iterator<Item = &str> {
    // As in a script: `export TORCH_CUDA_ARCH_LIST="8.0 8.6"`.
    let is_variable = |name: &str| ["ARCH", "TARGETS"].iter().any(|it| name.contains(it));
    let assignment = line.split_once('=').filter(|(name, _)| is_variable(name));
    let list = assignment.map_or(line, |(_, value)| value);
    // As Python prints it: `['sm_80', 'sm_86']`.
    let inner = list.strip_prefix("['").and_then(|it| it.strip_suffix(']'));
    let fields = inner.unwrap_or(list).split([',', ';']);
    let fields = fields.map(|field| field.trim().trim_matches(['"', '\'']).trim());
    fields.flat_map(|field| {
        let words: Vec<_> = field.split_whitespace().collect();
        let is_one_name = words.len() > 1
            && (field.parse::<Gpu>().is_ok() || !words.iter().copied().all(stands_alone));
        if is_one_name { vec![field] } else { words }
    })
}

/// Whether a word is an item by itself, even if an unknown one.
fn stands_alone(word: &str) -> bool {
    let name = split_suffix(word).0;
    let number = name.strip_suffix(['a', 'f']).unwrap_or(name);
    let is_entry_id = word.matches('-').count() >= 3;
    number.parse::<f32>().is_ok()
        || ["gfx", "sm_", "compute_", "amdgcn"]
            .iter()
            .any(|it| word.starts_with(it))
        || word.contains(['*', '?'])
        || is_entry_id
        || generation(word).is_some()
        || parse_item(word).is_ok()
}
