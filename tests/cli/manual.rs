//! Runs the examples in the README and in `docs/`, so that they cannot go stale.
//!
//! An example is a `console` block of `$ ` commands, each followed by all that it prints.
//! `UPDATE_EXAMPLES=1 cargo test manual` rewrites the outputs.

#![cfg(unix)]

use std::fs;
use std::path::{Path, PathBuf};

use crate::util::{Dir, PROGRAM, fixture};

fn pages() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = fs::read_dir(root.join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .chain([root.join("README.md")])
        .collect()
}

fn output_of(dir: &Dir, command: &str) -> String {
    let path = format!(
        "{}:/usr/bin:/bin",
        Path::new(PROGRAM).parent().unwrap().display()
    );
    let shell = dir
        .command_of("sh", "-c")
        .arg(format!("exec 2>&1\n{command}"))
        .env("PATH", path);
    shell.run().text().to_owned()
}

/// The page with what its commands print today, and their number.
fn regenerated(page: &str) -> (String, usize) {
    let dir = Dir::new();
    std::os::unix::fs::symlink(fixture(""), dir.path("fixtures")).unwrap();
    let (mut result, mut commands, mut in_example) = (String::new(), 0, false);
    let mut lines = page.split_inclusive('\n');
    while let Some(line) = lines.next() {
        if line.starts_with("```") || !in_example {
            in_example = line == "```console\n" || in_example && !line.starts_with("```");
            result += line;
        } else if let Some(start) = line.strip_prefix("$ ") {
            let mut command = start.to_owned();
            while command.ends_with("\\\n") {
                command += lines.next().unwrap();
            }
            result += &format!("$ {command}{}", output_of(&dir, &command));
            commands += 1;
        }
    }
    (result, commands)
}

#[test]
fn the_examples_print_what_the_pages_say() {
    let mut commands = 0;
    for path in pages() {
        let page = fs::read_to_string(&path).unwrap();
        let (today, count) = regenerated(&page);
        commands += count;
        if std::env::var_os("UPDATE_EXAMPLES").is_some() {
            fs::write(&path, &today).unwrap();
        } else {
            let difference = page
                .lines()
                .zip(today.lines())
                .find(|(said, printed)| said != printed);
            assert!(
                page == today,
                "{} is stale: {difference:#?}",
                path.display()
            );
        }
    }
    assert!(commands >= 15, "only {commands} examples were found");
}
