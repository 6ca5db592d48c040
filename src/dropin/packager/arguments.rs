//! The packager's command line.

use std::collections::BTreeMap;

use offload_bundle::Method;

use crate::dropin::bundler::syntax;

/// The options as given. An empty file name counts as none, as for LLVM.
#[derive(Default)]
pub struct Arguments {
    pub input: Vec<u8>,
    pub output: Vec<u8>,
    pub images: Vec<Description>,
    pub archive: bool,
    pub compress: bool,
    pub method: Option<Method>,
    pub level: Option<i32>,
}

pub enum Parsed {
    Arguments(Arguments),
    Help,
    Version,
    Errors(Vec<String>),
}

/// One `--image`: an image to pack, or the images to extract.
#[derive(Default)]
pub struct Description {
    pub file: Option<Vec<u8>>,
    pub kind: Option<Vec<u8>>,
    /// All other keys, with their values.
    pub strings: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl Description {
    /// The values of a repeated key are joined with commas.
    fn parse(text: &[u8]) -> Description {
        let mut strings = BTreeMap::<Vec<u8>, Vec<u8>>::new();
        for item in text.split(|byte| *byte == b',') {
            let (key, value) = syntax::split_at_equals(item);
            let value = value.unwrap_or_default();
            (strings.entry(key.to_vec()))
                .and_modify(|values| values.extend(b",".iter().chain(value)))
                .or_insert_with(|| value.to_vec());
        }
        Description {
            file: strings.remove(&b"file"[..]),
            kind: strings.remove(&b"kind"[..]),
            strings,
        }
    }
}

fn method(word: &[u8]) -> Result<Method, String> {
    match word {
        b"zstd" => Ok(Method::Zstd),
        b"zlib" => Ok(Method::Zlib),
        _ => Err(format!(
            "Cannot find option named '{}'!",
            syntax::text(word)
        )),
    }
}

fn level(word: &[u8]) -> Result<i32, String> {
    syntax::number(word, "integer")
}

/// Parses `words`, in which response files have been expanded. Errors name `program`.
pub fn parse(words: &[Vec<u8>], program: &str) -> Parsed {
    let mut arguments = Arguments::default();
    let (mut errors, mut inputs, mut wants_help) = (Vec::new(), Vec::new(), false);
    let mut words = words.iter().map(Vec::as_slice);
    while let Some(word) = words.next() {
        if word == b"--" {
            inputs.extend(words.by_ref());
            break;
        }
        let Some((name, attached)) = syntax::option(word) else {
            inputs.push(word);
            continue;
        };
        let mut value = || syntax::value(attached, &mut words);
        let result = match name {
            "version" => return Parsed::Version,
            _ if syntax::HELP.contains(&name) => return Parsed::Help,
            _ if syntax::IGNORED.contains(&name) => syntax::flag(attached).map(drop),
            "h" => syntax::flag(attached).map(|flag| wants_help = flag),
            "archive" => syntax::flag(attached).map(|flag| arguments.archive = flag),
            "compress" => syntax::flag(attached).map(|flag| arguments.compress = flag),
            "compression-format" => value()
                .and_then(method)
                .map(|it| arguments.method = Some(it)),
            "compression-level" => value().and_then(level).map(|it| arguments.level = Some(it)),
            "o" => value().map(|path| arguments.output = path.to_vec()),
            "image" => value().map(|text| arguments.images.push(Description::parse(text))),
            _ => {
                errors.push(syntax::unknown(word, program));
                continue;
            }
        };
        errors.extend(result.err().map(|problem| syntax::misused(name, &problem)));
    }
    match inputs[..] {
        [] => {}
        [input] => arguments.input = input.to_vec(),
        _ => errors.push("Too many positional arguments specified!".into()),
    }
    match (errors.is_empty(), wants_help) {
        (false, _) => Parsed::Errors(errors),
        (true, true) => Parsed::Help,
        (true, false) => Parsed::Arguments(arguments),
    }
}
