//! A change to the environment, and how to spell it so that a shell runs nothing else.

use std::ffi::{OsStr, OsString};
use std::fmt::Write;
use std::path::PathBuf;

use serde::ser::{Serialize, SerializeStruct, Serializer};

pub enum Setting {
    Set(&'static str, OsString),
    Unset(&'static str),
    /// At the end, so that it hides none of the user's programs.
    AppendToPath(PathBuf),
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Shell {
    /// sh, bash, zsh and their kin
    Sh,
    /// Windows PowerShell and pwsh
    Powershell,
}

impl Shell {
    pub const NATIVE: Shell = if cfg!(windows) {
        Shell::Powershell
    } else {
        Shell::Sh
    };
}

impl Setting {
    /// The command that makes this change. It is bytes because a Unix path need not be UTF-8.
    pub fn command(&self, shell: Shell) -> Vec<u8> {
        match shell {
            Shell::Sh => match self {
                Setting::Set(name, value) => sh_assignment(&format!("{name}="), value),
                Setting::Unset(name) => format!("unset {name}").into(),
                Setting::AppendToPath(dir) => {
                    sh_assignment(r#"PATH="${PATH:+$PATH:}""#, dir.as_ref())
                }
            },
            Shell::Powershell => match self {
                Setting::Set(name, value) => format!("$env:{name} = {}", powershell_string(value)),
                Setting::Unset(name) => format!("$env:{name} = $null"),
                Setting::AppendToPath(dir) => {
                    format!(
                        "$env:PATH += [IO.Path]::PathSeparator + {}",
                        powershell_string(dir.as_ref())
                    )
                }
            }
            .into(),
        }
    }
}

fn sh_assignment(start: &str, value: &OsStr) -> Vec<u8> {
    let pieces: Vec<&[u8]> = value
        .as_encoded_bytes()
        .split(|&byte| byte == b'\'')
        .collect();
    [
        b"export ",
        start.as_bytes(),
        b"'",
        &pieces.join(br"'\''".as_slice()),
        b"'",
    ]
    .concat()
}

/// Spells all but plain ASCII by number. PowerShell takes curly quotes for quotes, runs a pipe line
/// by line, and decodes it in the console's code page.
fn powershell_string(value: &OsStr) -> String {
    let mut quoted = String::from('"');
    for unit in value.to_string_lossy().encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ b' '..=b'~') if !br#""$`"#.contains(&byte) => quoted.push(byte.into()),
            _ => write!(quoted, "$([char]{unit:#x})").expect("strings accept any write"),
        }
    }
    quoted + "\""
}

impl Serialize for Setting {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let (action, name, value) = match self {
            Setting::Set(name, value) => ("set", *name, Some(value.to_string_lossy())),
            Setting::Unset(name) => ("unset", *name, None),
            Setting::AppendToPath(dir) => ("append", "PATH", Some(dir.to_string_lossy())),
        };
        let mut fields = to.serialize_struct("Setting", 3)?;
        fields.serialize_field("action", action)?;
        fields.serialize_field("name", name)?;
        fields.serialize_field("value", &value)?;
        fields.end()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn powershell_strings_hold_nothing_that_it_interprets() {
        let quote = |text: &str| powershell_string(text.as_ref());
        assert_eq!(
            quote(r"C:\Program Files (x86)\it's"),
            r#""C:\Program Files (x86)\it's""#
        );
        assert_eq!(
            quote("$a`\"\n\u{201d}"),
            r#""$([char]0x24)a$([char]0x60)$([char]0x22)$([char]0xa)$([char]0x201d)""#
        );
    }
}
