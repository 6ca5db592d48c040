//! `--in-place` as a transaction. strace fails the program's system calls, or kills it at them.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::*;
use crate::util::{Outcome, PROGRAM, fixture_bytes};

const RECORD: &str = "site/pkg-1.dist-info/RECORD";
const PRUNE: &str = "prune site/pkg -k gfx908 --in-place -j1";
const ACL: &str = "system.posix_acl_access";
/// strace ignores those with a `?` on machines that lack them.
const WRITING_CALLS: [&str; 11] = [
    "openat",
    "write",
    "pwrite64",
    "ftruncate",
    "fsetxattr",
    "fchmod",
    "fsync",
    "linkat",
    "?rename,?renameat,?renameat2",
    "?unlink,?unlinkat",
    "flock",
];

/// The contents, the mode and the number of links of each file.
type Tree = BTreeMap<PathBuf, (Vec<u8>, u32, u64)>;

fn tree(dir: &Dir) -> Tree {
    let (mut files, mut paths) = (Tree::new(), vec![PathBuf::from("site")]);
    while let Some(path) = paths.pop() {
        let metadata = dir.path(&path).metadata().unwrap();
        if metadata.is_dir() {
            paths.extend(dir.names(&path).iter().map(|name| path.join(name)));
        } else {
            files.insert(
                path.clone(),
                (dir.read(path), metadata.mode(), metadata.nlink()),
            );
        }
    }
    files
}

fn record(dir: &Dir, names: &[impl AsRef<str>]) -> String {
    let line = |name: &str| record_line(name, &dir.read(format!("site/{name}")));
    names.iter().map(|name| line(name.as_ref())).collect()
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// Two libraries that change, of which one has two names, and a code object that goes.
fn installed() -> Dir {
    let dir = Dir::new();
    dir.write("site/pkg/a.so", fixture_bytes("amd/two.so"))
        .write("site/pkg/sub/b.so", fixture_bytes("amd/a.o"))
        .write("site/pkg/sub/k.co", fixture_bytes("amd/k906.co"));
    fs::hard_link(dir.path("site/pkg/a.so"), dir.path("site/pkg/twin.so")).unwrap();
    xattr::set(dir.path("site/pkg/a.so"), "user.origin", b"release").unwrap();
    let names = ["pkg/a.so", "pkg/sub/k.co", "pkg/sub/b.so", "pkg/twin.so"];
    dir.write(RECORD, record(&dir, &names));
    dir
}

/// Runs `line` under strace, and gives the trace too.
fn traced(dir: &Dir, options: &str, line: &str) -> (Outcome, String) {
    let strace = dir.command_of("strace", &format!("-o trace {options}"));
    let outcome = strace
        .env("LD_LIBRARY_PATH", "")
        .arg(PROGRAM)
        .args(line.split_whitespace())
        .run();
    (outcome, dir.text("trace"))
}

/// strace counts each thread's calls apart, and without `-f` sees the main thread alone.
fn at_every_step(fault: &str, judge: impl Fn(&Dir, &Outcome, [&Tree; 2], &str)) {
    let dir = installed();
    let old = tree(&dir);
    dir.run(PRUNE).succeeds();
    let new = tree(&dir);
    assert_eq!(
        dir.text(RECORD),
        record(&dir, &["pkg/a.so", "pkg/sub/b.so", "pkg/twin.so"])
    );
    // This machine's own dpkg may have thousands of lists, which are only read.
    let (_, opens) = traced(&installed(), "-e trace=openat", PRUNE);
    let is_foreign = |step: usize| {
        let line = opens.lines().nth(step - 1);
        line.is_some_and(|it| it.contains("\"/var/lib/dpkg/info/"))
    };
    for calls in WRITING_CALLS {
        let mut count = 0;
        // The main thread opens more files than the others, and so always comes first.
        for follow in ["", "-f"]
            .into_iter()
            .filter(|it| it.is_empty() || calls != "openat")
        {
            for step in (1..).filter(|step| calls != "openat" || !is_foreign(*step)) {
                let dir = installed();
                let options =
                    format!("{follow} -e trace={calls} -e inject={calls}:{fault}:when={step}");
                let (outcome, trace) = traced(&dir, &options, PRUNE);
                if !trace.contains("(INJECTED)") && !trace.contains("killed by SIGKILL") {
                    break;
                }
                judge(&dir, &outcome, [&old, &new], &options);
                dir.run(PRUNE).succeeds();
                assert!(tree(&dir) == new, "{options}: {:?}", tree(&dir).keys());
                count += 1;
            }
        }
        assert!(count > 0, "{calls} is never called");
    }
}

#[test]
fn after_a_kill_at_any_step_each_file_is_whole_and_the_next_run_completes_the_job() {
    at_every_step("signal=KILL", |dir, _, [old, new], step| {
        let now = tree(dir);
        for path in old.keys() {
            let contents = |tree: &Tree| tree.get(path).map(|file| file.0.clone());
            let is_whole = [old, new].map(contents).contains(&contents(&now));
            assert!(is_whole, "{step}: {}", path.display());
        }
    });
}

#[test]
fn a_failure_at_any_step_changes_nothing_or_comes_after_all_is_done() {
    at_every_step("error=EIO", |dir, outcome, [old, new], step| {
        let now = tree(dir);
        let has_all = |tree: &Tree| {
            tree.iter()
                .all(|(path, file)| now.get(path).is_some_and(|it| it.0 == file.0))
        };
        if outcome.status.success() {
            assert!(has_all(new) && !dir.has("site/pkg/sub/k.co"), "{step}");
        } else if step.contains("=write") || step.contains("unlink") {
            // The report could not be printed, or a temporary file could not be removed.
            assert!(has_all(old) || now == *new, "{step}\n{outcome}");
        } else {
            assert!(now == *old, "{step}: {:?}\n{outcome}", now.keys());
        }
    });
}

#[test]
fn a_run_on_another_file_leaves_the_record_true_after_a_kill_and_a_move() {
    let dir = installed();
    dir.write("site/other/c.so", fixture_bytes("amd/two.so"));
    let names = ["pkg/a.so", "pkg/sub/k.co", "pkg/sub/b.so", "other/c.so"];
    dir.write(RECORD, record(&dir, &names));
    let (_, trace) = traced(
        &dir,
        "-e inject=?rename,?renameat,?renameat2:signal=KILL:when=4",
        PRUNE,
    );
    assert!(trace.contains("killed by SIGKILL"));
    assert!(!dir.has("site/pkg/sub/k.co"));
    let moved = Dir::new();
    fs::rename(dir.path("site"), moved.path("site")).unwrap();
    moved
        .run("prune site/other/c.so -k gfx908 --in-place")
        .succeeds();
    assert_eq!(moved.text(RECORD), record(&moved, &names));
}

#[test]
fn a_file_that_was_put_there_after_a_kill_is_not_undone() {
    let dir = installed();
    let (_, trace) = traced(
        &dir,
        "-e inject=?rename,?renameat,?renameat2:signal=KILL:when=2",
        PRUNE,
    );
    assert!(trace.contains("killed by SIGKILL"));
    fs::remove_file(dir.path("site/pkg/a.so")).unwrap();
    dir.write("site/pkg/a.so", "newer").run(PRUNE).succeeds();
    assert_eq!(dir.text("site/pkg/a.so"), "newer");
}

#[test]
fn new_data_is_synced_before_it_replaces_the_old_and_only_then() {
    let dir = Dir::new();
    let calls = "-f -e trace=fsync,?rename,?renameat,?renameat2";
    dir.write("k.so", fixture_bytes("amd/two.so"));
    let (_, trace) = traced(&dir, calls, "prune k.so -k gfx908 -o new.so");
    assert!(dir.has("new.so") && !trace.contains("fsync"), "{trace}");
    let (_, trace) = traced(&dir, calls, "prune k.so -k gfx908 --in-place");
    assert!(trace.find("fsync").unwrap() < trace.find("rename").unwrap());
}

#[test]
fn runs_side_by_side_leave_the_record_true() {
    let dir = Dir::new();
    let names: Vec<String> = (0..12).map(|it| format!("p{}/{it}.so", it % 3)).collect();
    for name in &names {
        dir.write(format!("site/{name}"), fixture_bytes("amd/two.so"));
    }
    dir.write(RECORD, record(&dir, &names));
    let start = |path: &String| {
        dir.command(&format!("prune -k gfx908 --in-place site/{path}"))
            .spawn()
    };
    let runs: Vec<_> = names.iter().chain([&"p1".to_owned()]).map(start).collect();
    for run in runs {
        run.wait().succeeds();
    }
    assert!(dir.read("site/p0/0.so") != fixture_bytes("amd/two.so"));
    assert_eq!(dir.text(RECORD), record(&dir, &names));
}

/// The list that gives the owner and user 1234 access, and the group none.
fn acl() -> Vec<u8> {
    let entries = [
        (1, 6, !0),
        (2, 6, 1234),
        (4, 0, !0),
        (0x10, 6, !0),
        (0x20, 0, !0),
    ];
    let words = entries
        .into_iter()
        .flat_map(|(tag, rights, id): (u32, u32, u32)| [tag | rights << 16, id]);
    [2].into_iter()
        .chain(words)
        .flat_map(u32::to_le_bytes)
        .collect()
}

#[test]
fn access_lists_and_attributes_are_kept_and_none_is_gained() {
    let dir = installed();
    xattr::set(dir.path("site/pkg/a.so"), ACL, &acl()).unwrap();
    xattr::set(dir.path("site/pkg/sub"), "system.posix_acl_default", &acl()).unwrap();
    dir.run("prune site/pkg/a.so -k gfx908 -o a.so").succeeds();
    assert_eq!(dir.path("a.so").metadata().unwrap().mode() & 0o077, 0);
    dir.run("prune site -k gfx908 -o out").succeeds();
    dir.run(PRUNE).succeeds();
    for root in ["site", "out"] {
        let get = |name, key| xattr::get(dir.path(root).join(name), key).unwrap();
        assert_eq!(get("pkg/a.so", ACL), Some(acl()));
        assert_eq!(get("pkg/a.so", "user.origin").unwrap(), b"release");
        assert_eq!(get("pkg/sub/b.so", ACL), None);
    }
}

#[test]
fn an_attribute_that_cannot_be_kept_fails_the_run() {
    let dir = installed();
    let old = tree(&dir);
    let (outcome, _) = traced(&dir, "-f -e inject=fsetxattr:error=EPERM", PRUNE);
    outcome.exits(2).says("extended attributes cannot be kept");
    assert!(tree(&dir) == old);
}

#[test]
fn a_folder_from_which_nothing_can_be_removed_fails_the_run() {
    let dir = installed();
    let old = tree(&dir);
    // The third is the one that takes the code object away. Permissions would not stop root.
    let (outcome, _) = traced(
        &dir,
        "-e inject=?rename,?renameat,?renameat2:error=EACCES:when=3",
        PRUNE,
    );
    outcome.exits(2).says("k.co': Permission denied");
    assert!(tree(&dir) == old);
}

#[test]
fn the_unfinished_copy_of_a_directory_is_private() {
    let dir = installed();
    set_mode(&dir.path("site"), 0o700);
    let (_, trace) = traced(
        &dir,
        "-f -e inject=fchmod:signal=KILL",
        "prune site -k gfx908 -o out",
    );
    assert!(trace.contains("killed by SIGKILL"));
    let staged = &dir.names(".")[0];
    assert!(staged.starts_with(".obundle-"));
    assert_eq!(dir.path(staged).metadata().unwrap().mode() & 0o777, 0o700);
}

#[test]
fn a_record_follows_a_file_that_was_installed_outside_its_directory() {
    let dir = Dir::new();
    let record = "env/lib/python3.11/site-packages/p-1.dist-info/RECORD";
    let line = || record_line("../../libk.so", &dir.read("env/lib/libk.so"));
    dir.write("env/lib/libk.so", fixture_bytes("amd/two.so"));
    let old = line();
    dir.write(record, &old)
        .run("prune --in-place env/lib/libk.so -k gfx908")
        .succeeds();
    assert_ne!(line(), old);
    assert_eq!(dir.text(record), line());
}
