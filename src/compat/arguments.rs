//! LLVM's option syntax. clap has neither its single dashes nor its error texts.

use std::ffi::OsString;
use std::path::PathBuf;

use obundle_core::Bytes;
use obundle_core::internal::os::path_from_bytes;
use obundle_core::internal::response_file::{self, Quoting};

use crate::message;

const MAX_RESPONSE_DEPTH: usize = 64;
/// Files that each name another twice would otherwise multiply without bound.
const MAX_RESPONSE_FILES: usize = 10_000;

/// The options as given, not yet checked against each other.
#[derive(Default)]
pub struct Arguments {
    pub file_type: Option<String>,
    pub targets: Vec<String>,
    pub input: Vec<PathBuf>,
    pub inputs: Vec<PathBuf>,
    pub output: Vec<PathBuf>,
    pub outputs: Vec<PathBuf>,
    pub unbundle: bool,
    pub list: bool,
    pub allow_missing_bundles: bool,
    pub hip_openmp_compatible: bool,
    pub check_input_archive: bool,
    pub bundle_align: Option<u32>,
    pub compress: Option<bool>,
    pub compression_level: Option<i32>,
    pub verbose: Option<bool>,
    help: bool,
}

pub enum Parsed {
    Arguments(Box<Arguments>),
    Help,
    Version,
    Errors(Vec<String>),
}

pub fn parse(raw: &[OsString]) -> Parsed {
    let mut expansion = Expansion::default();
    if let Err(error) = expansion.add(raw.iter().map(|word| word.as_encoded_bytes().to_vec())) {
        return Parsed::Errors(vec![error]);
    }
    let mut arguments = Box::<Arguments>::default();
    let mut errors = Vec::new();
    let mut words = expansion.words.iter().map(Vec::as_slice);
    while let Some(word) = words.next() {
        if word == b"--" {
            errors.extend(words.by_ref().map(unknown));
            break;
        }
        let option = word
            .strip_prefix(b"--")
            .or(word.strip_prefix(b"-"))
            .unwrap_or_default();
        let mut parts = option.splitn(2, |byte| *byte == b'=');
        let name = str::from_utf8(parts.next().unwrap_or_default()).unwrap_or_default();
        match name {
            "help" | "help-hidden" | "help-list" | "help-list-hidden" => return Parsed::Help,
            "version" => return Parsed::Version,
            _ => {}
        }
        match arguments.set(name, parts.next(), &mut words) {
            Ok(true) => {}
            Ok(false) => errors.push(unknown(word)),
            Err(problem) => errors.push(format!("for the --{name} option: {problem}")),
        }
    }
    if arguments.file_type.is_none() {
        errors.push("for the --type option: must be specified at least once!".into());
    }
    match (errors.is_empty(), arguments.help) {
        (false, _) => Parsed::Errors(errors),
        (true, true) => Parsed::Help,
        (true, false) => Parsed::Arguments(arguments),
    }
}

fn unknown(word: &[u8]) -> String {
    format!(
        "Unknown command line argument '{}'.  Try: '{} --help'",
        text(word),
        message::program()
    )
}

fn text(word: &[u8]) -> String {
    String::from_utf8_lossy(word).into_owned()
}

impl Arguments {
    /// Returns whether there is an option called `name`.
    fn set<'a>(
        &mut self,
        name: &str,
        attached: Option<&'a [u8]>,
        following: &mut impl Iterator<Item = &'a [u8]>,
    ) -> Result<bool, String> {
        let mut value = || {
            attached
                .or_else(|| following.next())
                .ok_or("requires a value!")
        };
        let items = |list: &'a [u8]| list.split(|byte| *byte == b',');
        let flag = || match attached.unwrap_or_default() {
            b"" | b"1" | b"true" | b"True" | b"TRUE" => Ok(true),
            b"0" | b"false" | b"False" | b"FALSE" => Ok(false),
            other => Err(format!(
                "'{}' is invalid value for boolean argument! Try 0 or 1",
                text(other)
            )),
        };
        match name {
            "type" => self.file_type = Some(text(value()?)),
            "targets" => self.targets.extend(items(value()?).map(text)),
            "input" => self.input.push(path_from_bytes(value()?)),
            "output" => self.output.push(path_from_bytes(value()?)),
            "inputs" => self.inputs.extend(items(value()?).map(path_from_bytes)),
            "outputs" => self.outputs.extend(items(value()?).map(path_from_bytes)),
            "bundle-align" => self.bundle_align = Some(number(value()?, "uint")?),
            "compression-level" => self.compression_level = Some(number(value()?, "integer")?),
            "unbundle" => self.unbundle = flag()?,
            "list" => self.list = flag()?,
            "allow-missing-bundles" => self.allow_missing_bundles = flag()?,
            "hip-openmp-compatible" => self.hip_openmp_compatible = flag()?,
            "check-input-archive" => self.check_input_archive = flag()?,
            "compress" => self.compress = Some(flag()?),
            "verbose" => self.verbose = Some(flag()?),
            "h" => self.help = flag()?,
            "###" | "color" | "print-options" | "print-all-options" => _ = flag()?,
            _ => return Ok(false),
        }
        Ok(true)
    }
}

/// Reads a number with C's prefixes.
fn number<T: TryFrom<i64>>(word: &[u8], kind: &str) -> Result<T, String> {
    let given = text(word);
    let (sign, magnitude) = given
        .strip_prefix('-')
        .map_or((1, &given[..]), |rest| (-1, rest));
    let (radix, digits) = match magnitude.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &magnitude[2..]),
        [b'0', b'b' | b'B', ..] => (2, &magnitude[2..]),
        [b'0', b'o', ..] => (8, &magnitude[2..]),
        [b'0', _, ..] => (8, &magnitude[1..]),
        _ => (10, magnitude),
    };
    (i64::from_str_radix(digits, radix).ok())
        .filter(|_| !digits.starts_with(['+', '-']))
        .and_then(|value| T::try_from(sign * value).ok())
        .ok_or_else(|| format!("'{given}' value invalid for {kind} argument!"))
}

/// The command line with each `@file` replaced by the file's words.
#[derive(Default)]
struct Expansion {
    words: Vec<Vec<u8>>,
    open_files: Vec<PathBuf>,
    files_read: usize,
}

impl Expansion {
    fn add(&mut self, words: impl IntoIterator<Item = Vec<u8>>) -> Result<(), String> {
        for word in words {
            // A file that does not exist leaves the word as it is.
            match word
                .strip_prefix(b"@")
                .map(path_from_bytes)
                .filter(|path| path.exists())
            {
                Some(path) => self.add_file(path)?,
                None => self.words.push(word),
            }
        }
        Ok(())
    }

    fn add_file(&mut self, path: PathBuf) -> Result<(), String> {
        let name = message::quoted(&path);
        self.files_read += 1;
        if self.open_files.contains(&path) {
            return Err(format!("recursive expansion of: {name}"));
        }
        if self.open_files.len() >= MAX_RESPONSE_DEPTH || self.files_read > MAX_RESPONSE_FILES {
            return Err(format!("too many nested response files at {name}"));
        }
        let contents = Bytes::open(&path).map_err(|error| {
            format!(
                "cannot open file {name}: {}",
                message::describe(&error.into())
            )
        })?;
        let quoting = if cfg!(windows) {
            Quoting::Windows
        } else {
            Quoting::Gnu
        };
        self.open_files.push(path);
        self.add(response_file::split(&contents, quoting))?;
        self.open_files.pop();
        Ok(())
    }
}
