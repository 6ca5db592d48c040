//! Replays what the vendors' runtimes answered, and tests the rules that could only be read.

use gpu_code_object::runtime::Outcome::{Jit, Native, Refused, Uncertain};
use gpu_code_object::runtime::{Doubt, Effect, Entry, Form, Outcome, Packing, Table, entry_id};
use gpu_code_object::{Defect, Gpu, Needs, Version};

use crate::*;

pub fn gpu(name: &str) -> Gpu {
    name.parse().unwrap()
}

fn under(name: &str, version: &str) -> Gpu {
    (gpu(name).with_rocm(version.parse().ok())).with_driver(version.parse().ok())
}

fn bundle_entries(number: usize, item: &str) -> Vec<Entry> {
    let mut entry = Entry::default();
    entry.index = number;
    if let Some(count) = item.strip_prefix("pad") {
        let pad = |n: usize| {
            entry.id = Some(format!("openmp-nvptx64-nvidia-cuda--sm_{}", 100 + n));
            entry.clone()
        };
        return (0..count.parse().unwrap()).map(pad).collect();
    }
    let item = match item {
        "host" => "host-x86_64-unknown-linux-gnu-=empty",
        "spirv" => "hip-spirv64-amd-amdhsa--amdgcnspirv=spirv",
        item => item,
    };
    let (id, content) = item.split_once('=').unwrap();
    let start = id.find("gfx").or(id.find("amdgcnspirv"));
    entry.label = start.map(|start| target(&id[start..]));
    entry.id = Some(match start {
        Some(0) => entry_id(&target(id), None),
        _ => id.to_owned(),
    });
    let (content, own) = content.split_once('@').unwrap_or((content, ""));
    let (content, defect) = content.split_once(',').unwrap_or((content, ""));
    entry.is_empty = content == "empty";
    if content == "spirv" {
        entry.form = Form::Spirv;
    } else if let Some(version) = content.strip_prefix('V') {
        entry.version = Some(Version::CodeObject(version.parse().unwrap()));
        entry.own_target = own.parse().ok().or(entry.label.clone());
    }
    entry.defect = match defect {
        "stripped" => Some(Defect::Stripped),
        "undefined" => Some(Defect::Undefined("f".into())),
        _ => None,
    };
    vec![entry]
}

fn fatbin_entry(number: usize, item: &str) -> Entry {
    let (item, own) = item.split_once('@').unwrap_or((item, ""));
    let (label, version) = item.split_once('=').unwrap_or((item, "7.0"));
    let (version, method) = version.split_once(',').unwrap_or((version, ""));
    let (major, minor) = version.split_once('.').unwrap();
    let (major, minor) = (major.parse().unwrap(), minor.parse().unwrap());
    let (form, version) = if label.starts_with("compute") {
        (Form::Ptx, Version::PtxIsa(major, minor))
    } else {
        (Form::MachineCode, Version::Toolkit(major, minor))
    };
    let mut entry = Entry::new(number, target(label), form);
    entry.version = Some(version);
    entry.own_target = own.parse().ok();
    entry.is_zstd = method == "zstd";
    entry
}

/// From a line as `checks/runtimes/containers.py` takes it.
fn table(line: &str) -> Table {
    let (form, items) = line.split_once(' ').unwrap();
    let items = items.split(' ').enumerate();
    let packing = match form {
        "fatbin" => {
            return Table {
                packing: Packing::Fatbin { size: 4096 },
                entries: items.map(|(n, item)| fatbin_entry(n, item)).collect(),
            };
        }
        "bare" => Packing::Bare,
        "plain" => Packing::PlainBundle,
        "kpack" => Packing::Kpack,
        _ => Packing::CompressedBundle {
            header: form[4..].parse().unwrap(),
            is_zstd: form.starts_with("zstd"),
        },
    };
    let entries = items
        .flat_map(|(n, item)| bundle_entries(n, item))
        .collect();
    Table { packing, entries }
}

/// Returns the rows and releases on which the model is uncertain.
fn replay(file: &str) -> Vec<String> {
    let text = String::from_utf8(fixture(file)).unwrap();
    let releases = text.lines().find_map(|it| it.strip_prefix("# Releases: "));
    let (mut uncertain, mut wrong) = (Vec::new(), Vec::new());
    for row in text
        .lines()
        .filter(|it| !it.is_empty() && !it.starts_with('#'))
    {
        let (question, answers) = row.split_once(" | ").unwrap();
        let (name, line) = question.split_once(' ').unwrap();
        let table = table(line);
        for (release, answer) in releases.unwrap().split(' ').zip(answers.split(' ')) {
            let gpu = under(name, release);
            let picks = gpu.picks(&table, Needs::new(gpu.rocm(), gpu.driver()));
            let outcome = gpu.load(&table);
            let is_right = match (&outcome, answer.parse::<usize>().ok()) {
                _ if answer == "x" => true,
                (Uncertain(..), loaded) => {
                    uncertain.push(format!("{release} {line}"));
                    loaded.is_none_or(|index| picks.contains(&index))
                }
                (Refused(_), loaded) => loaded.is_none(),
                (_, None) => false,
                (_, loaded) => outcome.index() == loaded,
            };
            if !is_right {
                wrong.push(format!("{release}: {question}: {outcome:?}, not {answer}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    uncertain
}

#[test]
fn the_model_answers_as_each_hip_runtime_did() {
    // AMD's own 6.4 was not run, and may differ from Debian's in these.
    let is_open = |row: &String| {
        row.starts_with("6.4 z") && (row[8..].starts_with('3') || row.contains("generic"))
    };
    let mut uncertain = replay("runtimes/hip.txt");
    uncertain.retain(|row| !is_open(row));
    assert_eq!(uncertain, [""; 0]);
}

#[test]
fn the_model_answers_as_each_cuda_driver_did() {
    assert_eq!(replay("runtimes/cuda.txt"), [""; 0]);
}

/// `y`, `n` or `?` for each release.
fn by_release(name: &str, line: &str, releases: &str) -> String {
    let answer = |release| match under(name, release).load(&table(line)) {
        Refused(_) => 'n',
        Uncertain(..) => '?',
        _ => 'y',
    };
    releases.split(' ').map(answer).collect()
}

#[test]
fn a_release_that_was_not_run_is_sure_only_where_its_neighbours_agree() {
    let on_gfx906 = |line, releases| by_release("gfx906", line, releases);
    assert_eq!(on_gfx906("plain gfx906=V4", "4.5 5.4 6.5 7.1 10"), "yyyyy");
    assert_eq!(on_gfx906("plain gfx906=V5", "5.2 5.4 5.7"), "n?y");
    assert_eq!(on_gfx906("plain gfx906=V3", "7.0 7.1 7.2 newest"), "y?nn");
    assert_eq!(on_gfx906("zstd2 gfx906=V4", "6.1 6.2"), "ny");
    assert_eq!(on_gfx906("zstd3 gfx906=V4", "6.3 6.4 7.0"), "n?y");
    assert_eq!(on_gfx906("kpack gfx906=V4", "7.2 7.11 7.12 7.13"), "nn?y");
    let passed_over = "fatbin compute_90a=8.0 compute_80=8.0";
    assert_eq!(by_release("sm_100", passed_over, "570 580 590"), "n?y");
}

#[test]
fn an_old_driver_refuses_new_ptx_cubins_and_zstd() {
    for (line, releases) in [
        ("fatbin sm_89=11.8,zstd compute_89=7.8", "545 550"),
        ("fatbin sm_89=12.9", "520 525"),
        ("fatbin compute_80=8.7", "565 570"),
    ] {
        assert_eq!(by_release("sm_89", line, releases), "ny");
        let (old, first) = releases.split_once(' ').unwrap();
        let Refused(Some(why)) = under("sm_89", old).load(&table(line)) else {
            panic!("{line}");
        };
        assert!(why.is_runtime_too_old());
        assert!(why.to_string().ends_with(&format!("needs driver {first}")));
    }
    let unused = table("fatbin compute_89=7.8,zstd sm_89=11.8");
    assert_eq!(under("sm_89", "535").load(&unused), Native(1));
}

#[test]
fn the_needs_are_those_of_the_first_release_that_is_sure_to_load() {
    for (line, needed) in [
        ("plain gfx1100=V5", ""),
        ("zstd2 gfx1100=V5", "6.2"),
        ("zstd2 gfx1100=V6", "6.3"),
        ("plain gfx11-generic=V6", "6.4"),
        ("zstd3 gfx1100=V5", "7.0"),
        ("zstd2 spirv", "7.2"),
        ("kpack gfx1100=V5", "7.13"),
    ] {
        assert_eq!(gpu("gfx1100").needs(&table(line)).rocm, needed.parse().ok());
    }
}

#[test]
fn rules_that_no_runtime_could_be_asked_about() {
    let rows: [(&str, &str, Outcome); 9] = [
        ("sm_89", "fatbin sm_89a sm_89f", Refused(None)),
        ("sm_107", "fatbin sm_100f", Native(0)),
        ("sm_87", "fatbin sm_80", Uncertain(0, Doubt::Jetson)),
        ("sm_87", "fatbin sm_80 compute_80", Jit(1)),
        ("sm_110", "fatbin sm_101", Uncertain(0, Doubt::Renamed)),
        ("gfx1250", "plain gfx1250:xnack+=V6", Native(0)),
        ("gfx1250", "plain gfx1250-strict=V6", Refused(None)),
        (
            "gfx1250-strict",
            "plain gfx1250=V6 gfx1250-strict=V6",
            Native(1),
        ),
        (
            "gfx1170",
            "plain gfx11-7-generic=V6",
            Uncertain(0, Doubt::NewToFamily),
        ),
    ];
    for (name, line, expected) in rows {
        let outcome = match gpu(name).load(&table(line)) {
            Refused(_) => Refused(None),
            outcome => outcome,
        };
        assert_eq!(outcome, expected, "{line} on {name}");
    }
    let mut fatbin = table("fatbin sm_89 sm_89");
    fatbin.entries[0].loses_ties = true;
    assert_eq!(gpu("sm_89").load(&fatbin), Native(1));
    fatbin.packing = Packing::Fatbin { size: 1 << 31 };
    assert_eq!(gpu("sm_89").load(&fatbin).index(), None);
}

#[test]
fn a_change_is_judged_on_each_release_that_is_served() {
    let effect = |name, before, after, oldest: &str| {
        let oldest = Needs::new(oldest.parse().ok(), None);
        gpu(name).effect(&table(before), &table(after), oldest)
    };
    let [plain, packed] = ["plain gfx906=V4", "zstd2 gfx906=V4"];
    assert_eq!(effect("gfx906", plain, packed, "6.1"), Effect::LoadsLess);
    assert_eq!(effect("gfx906", plain, packed, "6.2"), Effect::Same);
    assert_eq!(effect("gfx906", packed, plain, ""), Effect::LoadsMore);
    let [plain, packed] = ["plain gfx906=V4 gfx906=V4", "zstd2 gfx906=V4 gfx906=V4"];
    assert_eq!(effect("gfx906", plain, packed, "7.2"), Effect::LoadsOther);
    let [plain, packed] = ["plain spirv", "zstd2 spirv"];
    assert_eq!(effect("gfx906", plain, packed, "7.1"), Effect::LoadsLess);
    assert_eq!(effect("gfx906", plain, packed, "7.2"), Effect::Same);
}

#[test]
fn a_mismatch_says_why() {
    for (name, line, expected) in [
        (
            "MI100",
            "plain gfx908:xnack+=V4",
            "gfx908:xnack+ needs a GPU with xnack+",
        ),
        (
            "MI100",
            "plain gfx9-generic=V6",
            "gfx9-generic does not cover this processor",
        ),
        ("MI100", "fatbin sm_80", "sm_80 is for NVIDIA GPUs"),
        (
            "B200",
            "fatbin compute_90a",
            "compute_90a runs only on sm_90 itself",
        ),
        (
            "H100",
            "fatbin sm_80",
            "sm_80 is machine code for an older major version",
        ),
        ("T4", "fatbin compute_80", "compute_80 needs a newer GPU"),
    ] {
        let table = table(line);
        let mismatch = gpu(name).mismatch(&table, &table.entries[0]).unwrap();
        assert_eq!(mismatch.to_string(), expected);
    }
}

#[test]
fn the_header_alone_tells_an_amd_target() {
    let mut data = fixture("amd/v6.co");
    data[48] = 0xeb;
    assert_eq!(parse(&data).target().processor(), "gfx1250-strict");
    for name in ["v2", "v3", "v4", "k1100"] {
        let data = fixture(&format!("amd/{name}.co"));
        let target = gpu_code_object::Target::of_amdgpu_header(&data[..64]);
        assert_eq!(target.as_ref(), Some(parse(&data).target()));
    }
}
