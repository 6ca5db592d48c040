use super::*;
use crate::inspect::{rows, with_fixtures};

const RECORD: &str = "pkg-1.0.dist-info/RECORD";

fn record(dir: &Dir, root: &str, names: &[&str]) -> String {
    let lines = names
        .iter()
        .map(|name| record_line(name, &dir.read(format!("{root}/{name}"))));
    lines.collect()
}

fn installed() -> Dir {
    let dir = with_fixtures();
    dir.write("site/pkg/lib.so", dir.read("amd/two.so"))
        .write("site/pkg/gfx906.co", dir.read("amd/k906.co"));
    dir.write("site/pkg/__init__.py", "")
        .write("site/pkg/cut.so", &dir.read("amd/two.so")[..20_000]);
    let listed = record(
        &dir,
        "site",
        &["pkg/lib.so", "pkg/gfx906.co", "pkg/__init__.py"],
    );
    dir.write(format!("site/{RECORD}"), listed);
    dir
}

#[test]
fn a_directory_is_copied_whole_with_its_record_true() {
    let dir = installed();
    dir.run("prune site -k gfx908 -o out")
        .succeeds()
        .prints("gfx906.co")
        .prints("cut.so");
    assert_eq!(dir.names("out/pkg"), ["__init__.py", "cut.so", "lib.so"]);
    assert_eq!(
        dir.text(format!("out/{RECORD}")),
        record(&dir, "out", &["pkg/lib.so", "pkg/__init__.py"])
    );
    assert!(dir.read("out/pkg/cut.so") == dir.read("site/pkg/cut.so"));
    assert!(dir.read("site/pkg/lib.so") == dir.read("amd/two.so"));
    let modified = |name| dir.path(name).metadata().unwrap().modified().unwrap();
    assert_eq!(
        modified("out/pkg/__init__.py"),
        modified("site/pkg/__init__.py")
    );
    dir.run("shrink site -o out")
        .exits(2)
        .says("must be a new one");
    assert_eq!(dir.names("."), ["amd", "nvidia", "out", "site"]);
}

#[test]
fn a_change_in_place_reaches_the_record_above_it() {
    for path in ["site", "site/pkg", "site/pkg/lib.so"] {
        let dir = installed();
        dir.run(&format!("shrink --in-place {path}")).succeeds();
        assert!(dir.read("site/pkg/lib.so").len() < dir.read("amd/two.so").len());
        let names = ["pkg/lib.so", "pkg/gfx906.co", "pkg/__init__.py"];
        assert_eq!(
            dir.text(format!("site/{RECORD}")),
            record(&dir, "site", &names)
        );
    }
}

#[cfg(unix)]
#[test]
fn links_and_modes_stay_and_nothing_outside_is_changed() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let dir = installed();
    symlink("lib.so", dir.path("site/pkg/a-link.so")).unwrap();
    symlink("../amd", dir.path("site/outside")).unwrap();
    std::fs::hard_link(dir.path("site/pkg/lib.so"), dir.path("site/pkg/twin.so")).unwrap();
    std::fs::set_permissions(
        dir.path("site/pkg/lib.so"),
        PermissionsExt::from_mode(0o751),
    )
    .unwrap();
    for (root, line) in [
        ("out", "shrink site -o out"),
        ("site", "shrink site --in-place"),
    ] {
        dir.run(line).succeeds();
        let path = |name: &str| dir.path(root).join(name);
        assert_eq!(
            path("pkg/a-link.so").read_link().unwrap().to_str(),
            Some("lib.so")
        );
        assert!(path("outside").is_symlink());
        assert_eq!(
            path("pkg/lib.so").metadata().unwrap().permissions().mode() & 0o777,
            0o751
        );
        assert!(dir.read(path("pkg/twin.so")) == dir.read(path("pkg/lib.so")));
        assert!(dir.read(path("pkg/lib.so")).len() < dir.read("amd/two.so").len());
    }
    assert!(dir.read("amd/two.so") == crate::util::fixture_bytes("amd/two.so"));
}

#[cfg(unix)]
#[test]
fn a_failed_write_leaves_no_directory_and_changes_nothing_in_place() {
    let dir = installed();
    let before = (
        dir.names("."),
        dir.names("site/pkg"),
        dir.read(format!("site/{RECORD}")),
    );
    for (root, line) in [
        ("out", "shrink site -o out"),
        ("site", "prune site -k gfx908 --in-place"),
    ] {
        dir.command_after("ulimit -f 8", line)
            .run()
            .exits(2)
            .says(&format!("'{root}/pkg/"))
            .says("File too large");
        assert_eq!(
            (
                dir.names("."),
                dir.names("site/pkg"),
                dir.read(format!("site/{RECORD}"))
            ),
            before
        );
    }
}

#[cfg(unix)]
#[test]
fn the_new_directory_may_be_behind_a_link_but_needs_a_parent() {
    let dir = installed();
    std::fs::create_dir(dir.path("empty")).unwrap();
    std::os::unix::fs::symlink("empty", dir.path("link")).unwrap();
    dir.run("shrink site -o link").succeeds();
    assert!(dir.path("link").is_symlink() && dir.has("empty/pkg/lib.so"));
    dir.run("shrink site -o absent/out")
        .exits(2)
        .says("'absent/out': No such file or directory; make the directory");
}

#[test]
fn a_read_only_record_of_a_vendored_package_stays_true_and_so_does_its_line() {
    let dir = with_fixtures();
    let names = ["pkg/_vendor/lib.so", "pkg/_vendor/dep-2.dist-info/RECORD"];
    let inner = format!("site/{}", names[1]);
    dir.write(format!("site/{}", names[0]), dir.read("amd/two.so"));
    dir.write(&inner, record(&dir, "site/pkg/_vendor", &["lib.so"]));
    dir.write(format!("site/{RECORD}"), record(&dir, "site", &names));
    let mut permissions = dir.path(&inner).metadata().unwrap().permissions();
    permissions.set_readonly(true);
    std::fs::set_permissions(dir.path(&inner), permissions).unwrap();
    dir.run("shrink site -o out").succeeds();
    let new_inner = dir.text(format!("out/{}", names[1]));
    assert_ne!(new_inner, dir.text(&inner));
    assert_eq!(new_inner, record(&dir, "out/pkg/_vendor", &["lib.so"]));
    assert_eq!(
        dir.text(format!("out/{RECORD}")),
        record(&dir, "out", &names)
    );
}

#[cfg(unix)]
#[test]
fn a_link_to_a_file_that_is_left_out_is_reported() {
    let dir = with_fixtures();
    for name in ["k906.co", "k908.co"] {
        dir.write(format!("in/{name}"), dir.read(format!("amd/{name}")));
    }
    std::os::unix::fs::symlink("k906.co", dir.path("in/link.co")).unwrap();
    dir.run("prune in -k gfx908 -o out")
        .succeeds()
        .prints("link.co: it links to a file that was left out");
    assert!(!dir.has("out/k906.co"));
}

#[cfg(unix)]
#[test]
fn hard_links_change_together_and_stay_linked_unless_one_is_excluded() {
    use std::os::unix::fs::MetadataExt;
    for (root, destination) in [("out", "-o out"), ("in", "--in-place")] {
        let dir = with_fixtures();
        for name in ["two.so", "k906.co", "h.o"] {
            dir.write(format!("in/a/{name}"), dir.read(format!("amd/{name}")));
            for other in ["in/b", "in/c"] {
                std::fs::create_dir_all(dir.path(other)).unwrap();
                let [first, link] = ["in/a", other].map(|it| dir.path(it).join(name));
                std::fs::hard_link(first, link).unwrap();
            }
        }
        let listed = record(&dir, "in", &["a/two.so", "c/two.so", "c/k906.co"]);
        dir.write(format!("in/{RECORD}"), listed);
        let line = format!("prune in -k gfx908 --exclude a {destination} --json");
        let report = dir.run(&line).succeeds().json();
        assert_eq!(
            rows(&report["removed"], "path"),
            ["in/b/k906.co", "in/c/k906.co"]
        );

        let path = |name: &str| dir.path(root).join(name);
        let inode = |name| path(name).metadata().unwrap().ino();
        assert!(dir.read(path("a/two.so")) == dir.read("amd/two.so"));
        assert!(dir.read(path("b/two.so")).len() < dir.read("amd/two.so").len());
        assert_eq!(inode("b/two.so"), inode("c/two.so"));
        assert_eq!(inode("a/h.o"), inode("c/h.o"));
        assert_eq!(dir.names(path("a")), ["h.o", "k906.co", "two.so"]);
        assert_eq!(dir.names(path("c")), ["h.o", "two.so"]);
        assert_eq!(
            dir.text(path(RECORD)),
            record(&dir, root, &["a/two.so", "c/two.so"])
        );
    }
}

#[cfg(unix)]
#[test]
fn code_behind_a_link_that_leads_out_is_reported_and_fails_a_strict_prune() {
    let dir = with_fixtures();
    std::fs::create_dir(dir.path("in")).unwrap();
    std::os::unix::fs::symlink("../amd/two.so", dir.path("in/link.so")).unwrap();
    dir.run("prune in -k gfx908 -n").exits(2).says("lead out");
    dir.write("in/own.so", dir.read("amd/two.so"));
    std::os::unix::fs::symlink("../amd/k906.co", dir.path("in/link.co")).unwrap();
    dir.run("prune in -k gfx908 --strict --in-place")
        .exits(1)
        .says("3 images for other GPUs had to stay")
        .prints("in/link.so");
    assert!(dir.read("amd/two.so") == crate::util::fixture_bytes("amd/two.so"));
}

#[cfg(unix)]
#[test]
fn a_set_user_id_program_stays_one() {
    use std::os::unix::fs::PermissionsExt;
    let dir = installed();
    std::fs::set_permissions(
        dir.path("site/pkg/lib.so"),
        PermissionsExt::from_mode(0o4755),
    )
    .unwrap();
    for (root, destination) in [("out", "-o out"), ("site", "--in-place")] {
        dir.run(&format!("shrink site {destination}")).succeeds();
        let metadata = dir.path(root).join("pkg/lib.so").metadata().unwrap();
        assert_eq!(metadata.permissions().mode() & 0o7777, 0o4755);
    }
}

#[cfg(unix)]
#[test]
fn a_record_that_lists_a_symbolic_link_stays_true() {
    let dir = installed();
    std::os::unix::fs::symlink("lib.so", dir.path("site/pkg/link.so")).unwrap();
    let names = ["pkg/lib.so", "pkg/link.so"];
    dir.write(format!("site/{RECORD}"), record(&dir, "site", &names));
    dir.run("shrink site --in-place").succeeds();
    assert_eq!(
        dir.text(format!("site/{RECORD}")),
        record(&dir, "site", &names)
    );
}
