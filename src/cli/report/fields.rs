//! `--fields`, which every command that has `--json` takes, and every [`Sheet`](super::Sheet) obeys.

use std::io;
use std::sync::OnceLock;

use clap::{Arg, ArgAction, ArgGroup, ArgMatches, Command};
use serde::Serialize;
use serde_json::{Map, Value};

const OPTION: &str = "fields";

static CHOSEN: OnceLock<Vec<String>> = OnceLock::new();

/// Gives `command` the option, if it prints JSON.
pub fn add_option(command: Command) -> Command {
    let has = |id: &&str| command.get_arguments().any(|arg| arg.get_id() == id);
    let formats: Vec<_> = ["json", "csv"].into_iter().filter(has).collect();
    if formats.is_empty() {
        return command;
    }
    let option = Arg::new(OPTION)
        .long(OPTION)
        .value_name("A,B")
        .value_delimiter(',')
        .action(ArgAction::Append)
        .requires("format")
        .help("Print only these keys, in this order");
    command
        .arg(option)
        .group(ArgGroup::new("format").args(formats))
}

/// Remembers the keys that the command line asks for.
pub fn choose(matches: &ArgMatches) {
    let given = matches
        .subcommand()
        .and_then(|(_, command)| command.try_get_many::<String>(OPTION).ok()?);
    let mut keys = Vec::new();
    for key in given.into_iter().flatten().map(|key| key.trim().to_owned()) {
        if !keys.contains(&key) {
            keys.push(key);
        }
    }
    if !keys.is_empty() {
        CHOSEN.get_or_init(|| keys);
    }
}

/// Whether `key` was asked for by name.
pub fn is_chosen(key: &str) -> bool {
    chosen().is_some_and(|keys| keys.iter().any(|chosen| chosen == key))
}

/// Fails if a key was chosen that `blank` lacks. For commands that write files before they report.
pub fn check_against(blank: &impl Serialize) -> io::Result<()> {
    check(&entries(blank).keys().cloned().collect::<Vec<_>>())
}

pub(super) fn chosen() -> Option<&'static [String]> {
    CHOSEN.get().map(Vec::as_slice)
}

/// The items whose keys are chosen, in the order asked for, or else all of them.
pub fn select<T: Copy>(items: Vec<T>, key_of: impl Fn(&T) -> &str) -> Vec<T> {
    let Some(keys) = chosen() else {
        return items;
    };
    let item = |key: &String| items.iter().find(|item| key_of(item) == key).copied();
    keys.iter().filter_map(item).collect()
}

/// Fails if a key was chosen that is not among `known`.
pub(super) fn check(known: &[String]) -> io::Result<()> {
    let mut keys = chosen().unwrap_or_default().iter();
    let Some(key) = keys.find(|key| !known.contains(key)) else {
        return Ok(());
    };
    let problem = format!(
        "--fields: unknown key '{key}'; the keys are {}",
        known.join(", ")
    );
    Err(io::Error::other(problem))
}

/// The keys and values of a row, in order.
pub(super) fn entries(row: &impl Serialize) -> Map<String, Value> {
    match serde_json::to_value(row) {
        Ok(Value::Object(entries)) => entries,
        _ => unreachable!("a row is a struct"),
    }
}
