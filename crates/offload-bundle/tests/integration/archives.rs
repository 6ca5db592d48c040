//! Archives with replaced members, as goblin and `object` read them.

use object::read::archive::ArchiveFile;
use offload_bundle::archive::{members, replace_members};
use offload_bundle::{Error, Plan};

use super::*;

const FLAVOURS: &[&str] = &[
    "gnu.a",
    "gnu64.a",
    "bsd.a",
    "darwin.a",
    "darwin64.a",
    "coff.lib",
    "arm64ec.lib",
];

/// The flavour, each member's name, date and mode, and the member of each symbol.
fn meaning(file: &[u8]) -> Vec<String> {
    let archive = ArchiveFile::parse(file).unwrap();
    let mut facts = vec![format!("{:?}", archive.kind())];
    for member in archive.members().map(Result::unwrap) {
        facts.push(format!(
            "{:?}",
            (member.name(), member.date(), member.mode())
        ));
    }
    for symbol in archive.symbols().unwrap().unwrap().map(Result::unwrap) {
        let member = archive.member(symbol.offset()).unwrap();
        facts.push(format!("{:?}", (symbol.name(), member.name())));
    }
    facts
}

fn bodies(file: &[u8]) -> Vec<&[u8]> {
    let members = members(file).unwrap().map(Result::unwrap);
    members.map(|member| &file[member.range.unwrap()]).collect()
}

#[test]
fn only_sizes_and_offsets_change() {
    for name in FLAVOURS {
        let old = fixture(&format!("linked/{name}"));
        let same = replace_members(&old, vec![None, None]).unwrap();
        assert_eq!(same.to_vec(), old, "{name}");
        for len in [0, 7, 16, 5001] {
            let first = vec![b'x'; len];
            let plan = replace_members(&old, vec![Some(Plan::of(&first)), None]);
            let new = plan.unwrap().to_vec();
            assert_eq!(meaning(&new), meaning(&old), "{name}");
            assert_eq!(bodies(&new)[0].trim_ascii_end(), first, "{name}");
            assert_eq!(bodies(&new)[1], bodies(&old)[1], "{name}");
            if name.starts_with("darwin") {
                let mut members = members(&new).unwrap().map(Result::unwrap);
                assert!(members.all(|member| member.range.unwrap().start % 8 == 0));
            }
        }
    }
}

/// `object` reads only the second linker member.
#[test]
fn both_linker_members_follow() {
    let old = fixture("linked/coff.lib");
    let plan = replace_members(&old, vec![Some(Plan::of(&b"abc"[..])), None]);
    let new = plan.unwrap().to_vec();
    let second = members(&new).unwrap().nth(1).unwrap().unwrap();
    let header = second.range.unwrap().start as u32 - 60;
    assert_eq!(new[68 + 8..][..4], header.to_be_bytes());
    let archive = goblin::archive::Archive::parse(&new).unwrap();
    assert_eq!(archive.member_of_symbol("two"), Some("two.tmp"));
}

#[test]
fn thin_archives_are_refused() {
    let file = fixture("amd/thin.a");
    let result = replace_members(&file, vec![None, None]);
    assert!(matches!(result, Err(Error::Unsupported(why)) if why.contains("thin")));
}
