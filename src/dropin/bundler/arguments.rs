//! The bundler's command line.

use std::ffi::OsString;
use std::path::PathBuf;

use obundle_core::io::os::path_from_bytes;

use super::expansion::expand;
use super::syntax::{self, number, text};
use crate::process::message;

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
    let words = match expand(raw) {
        Ok(words) => words,
        Err(error) => return Parsed::Errors(vec![error]),
    };
    let unknown = |word| syntax::unknown(word, message::program());
    let mut arguments = Box::<Arguments>::default();
    let mut errors = Vec::new();
    let mut words = words.iter().map(Vec::as_slice);
    while let Some(word) = words.next() {
        if word == b"--" {
            errors.extend(words.by_ref().map(unknown));
            break;
        }
        let (name, attached) = syntax::option(word).unwrap_or_default();
        match name {
            _ if syntax::HELP.contains(&name) => return Parsed::Help,
            "version" => return Parsed::Version,
            _ => {}
        }
        match arguments.set(name, attached, &mut words) {
            Ok(true) => {}
            Ok(false) => errors.push(unknown(word)),
            Err(problem) => errors.push(syntax::misused(name, &problem)),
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

/// Whether a command line may have the option `name`.
pub fn has_option(name: &str) -> bool {
    let is_set = Arguments::default().set(name, None, &mut std::iter::empty());
    is_set != Ok(false) || name == "version" || syntax::HELP.contains(&name)
}

impl Arguments {
    /// Returns whether there is an option called `name`.
    fn set<'a>(
        &mut self,
        name: &str,
        attached: Option<&'a [u8]>,
        following: &mut impl Iterator<Item = &'a [u8]>,
    ) -> Result<bool, String> {
        let mut value = || syntax::value(attached, following);
        let items = |list: &'a [u8]| list.split(|byte| *byte == b',');
        let flag = || syntax::flag(attached);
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
            _ if name == "###" || syntax::IGNORED.contains(&name) => _ = flag()?,
            _ => return Ok(false),
        }
        Ok(true)
    }
}
