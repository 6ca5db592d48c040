//! Names from an input stay text, wherever they are written.

use super::*;
use crate::util::craft::{archive, bundle};
use crate::util::fixture_bytes;

/// A code object whose kernel `scratch` has another name of seven bytes.
fn with_kernel_named(name: &[u8; 7]) -> Vec<u8> {
    replaced(&fixture_bytes("amd/k908.co"), b"scratch", name)
}

#[test]
fn no_name_drives_the_terminal() {
    let dir = Dir::new();
    let code = with_kernel_named(b"\x1b[2J\x07\xc2\x9b");
    let file = bundle(&[
        (GFX908, &code),
        ("hip-amdgcn-amd-amdhsa--gfx9\x1b]0;x\x07\u{202e}", &code),
    ]);
    dir.write(
        "new.a",
        archive(&[("\x1b[31m\r.o", &file), ("\x1b[0m.o", &file[..40])]),
    );
    dir.write("old", fixture_bytes("amd/k908.co"));
    for command in [
        "list",
        "list -l",
        "list -t none",
        "kernels --args",
        "size --by kernel",
        "size --by file",
        "check -l -g gfx906 -g gfx908 --max-scratch 0",
        "verify",
        "unbundle -o out",
        "diff old",
    ] {
        for format in ["", "--json"] {
            let run = dir.run(&format!("{command} new.a {format}"));
            let shown = format!("{}{}", run.text(), run.stderr);
            assert!(shown.contains("\\u"), "{command}: {shown}");
            assert!(
                !shown.contains(|c: char| c != '\n' && c.is_control() || c == '\u{202e}'),
                "{command}: {shown:?}"
            );
        }
    }
}

#[test]
fn no_name_leaves_the_output_directory() {
    let dir = Dir::new();
    let file = bundle(&[
        ("hip-amdgcn-amd-amdhsa--../../x", b"1"),
        ("hip-amdgcn-amd-amdhsa--C:\\y", b"2"),
    ]);
    let long = "n".repeat(400);
    dir.write(
        "deep/in/pkg.zip",
        zip(&[
            ("../../up", &file),
            ("..", &file),
            ("NUL", &file),
            (&long, &file),
        ]),
    );
    dir.run("unbundle deep/in/pkg.zip -o deep/in/out")
        .succeeds();
    assert_eq!(
        (
            dir.names("."),
            dir.names("deep"),
            dir.names("deep/in").len()
        ),
        (vec!["deep".to_owned()], vec!["in".to_owned()], 2)
    );
    let names = dir.names("deep/in/out");
    assert_eq!(names.len(), 8);
    assert!(
        names.iter().all(|name| !name.contains([':', '\\'])
            && !name.starts_with("NUL")
            && !name.contains("..")),
        "{names:?}"
    );
}

#[cfg(unix)]
#[test]
fn a_link_in_the_output_directory_is_not_followed() {
    let dir = Dir::with(&["amd/m.hipfb"]);
    dir.write("precious", "keep").write("out/other", "");
    std::os::unix::fs::symlink("../precious", dir.path("out/m.hipfb.0.gfx908.co")).unwrap();
    dir.run("unbundle m.hipfb -o out").succeeds();
    assert_eq!(dir.text("precious"), "keep");
}

#[test]
fn no_name_runs_in_a_spreadsheet() {
    let dir = Dir::new();
    dir.write("k.co", with_kernel_named(b"=A1,\"x\""));
    dir.run("kernels --csv k.co")
        .succeeds()
        .prints(",\"'=A1,\"\"x\"\"\",");
    dir.run("size --csv --by kernel k.co")
        .succeeds()
        .prints("\n\"'=A1");
}

#[test]
fn no_name_runs_in_the_page() {
    let dir = Dir::new();
    let file = bundle(&[(
        "hip-amdgcn-amd-amdhsa--</script><script>alert(1)",
        &with_kernel_named(b"<!--<b>"),
    )]);
    dir.write("file", file)
        .run("size file --html page.html")
        .succeeds();
    let page = dir.text("page.html");
    assert!(page.contains("alert(1)") && !page.contains("<!--"));
    assert_eq!(page.matches("</script>").count(), 2);
}

#[test]
fn unusual_paths_are_read() {
    let dir = Dir::new();
    let mut names: Vec<std::ffi::OsString> = vec!["a b,c.co".into(), "커널.co".into()];
    #[cfg(target_os = "linux")]
    names.push(std::os::unix::ffi::OsStringExt::from_vec(
        b"caf\xe9.co".to_vec(),
    ));
    for name in &names {
        dir.write(name, fixture_bytes("amd/k908.co"));
        dir.command("bundle -o out")
            .arg(name)
            .run()
            .succeeds_quietly();
        assert_eq!(
            dir.command("kernels --json").arg(name).run().json()["kernels"]
                .as_array()
                .unwrap()
                .len(),
            4
        );
    }
}

/// Each substitution doubles the one before it, so the full text would take terabytes.
#[test]
fn a_name_that_expands_without_end_stays_mangled() {
    let digit = |value: usize| {
        char::from_digit(value as u32, 36)
            .unwrap()
            .to_ascii_uppercase()
    };
    let doublings: String = (0..35)
        .map(|step| format!("S_IS{0}_S{0}_E", digit(step)))
        .collect();
    let name = format!("_Z1f1AIiiE{doublings}");
    let dir = Dir::new();
    dir.write(
        "k.ptx",
        format!(".version 8.0\n.target sm_80\n.entry {name}() {{ ret; }}\n"),
    );
    dir.run("kernels --ptx k.ptx").succeeds().prints(&name);
}

/// The demangler backtracks on these, taking twice as long for each level.
#[test]
fn a_name_that_takes_for_ever_to_parse_stays_mangled() {
    let fills_memory = format!("_Z1f{}i", "St1aI".repeat(40));
    let only_spins = format!("_ZN1Acv{}i{}Ev", "T_I".repeat(40), "E".repeat(40));
    for name in [fills_memory, only_spins] {
        let dir = Dir::new();
        dir.write(
            "k.ptx",
            format!(".version 8.0\n.target sm_80\n.entry {name}() {{ ret; }}\n"),
        );
        dir.run("kernels --ptx k.ptx")
            .succeeds()
            .prints(&name)
            .says("left mangled");
    }
}
