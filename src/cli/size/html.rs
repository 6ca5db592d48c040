//! The treemap page: files, then targets, templates and kernels.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use obundle_core::io::output::{Batch, Mode, Output};
use obundle_core::kernel::demangle::template;
use obundle_core::kernel::names::Name;
use obundle_core::wording::grouped;
use serde_json::{Value, json};

use super::advice::advice;
use super::amount::Amount;
use super::tally::{OVERHEAD, Summary, Tally};
use crate::process::printable::Printable;

/// A page can show only so much. Below this share of the whole, siblings are joined into one box.
const SMALLEST_SHARE: u64 = 100_000;
const MIN_CHILDREN: usize = 12;
const MAX_CHILDREN: usize = 400;
const MAX_NAME_LEN: usize = 2000;

#[derive(Default)]
struct Node {
    amount: Amount,
    children: HashMap<Name, Node>,
}

impl Node {
    fn add(&mut self, path: &[&Name], amount: Amount) {
        self.amount += amount;
        if let [first, rest @ ..] = path {
            self.children
                .entry((*first).clone())
                .or_default()
                .add(rest, amount);
        }
    }
}

/// Writes nodes as `[name index, stored, size, children]`, since most names recur on every target.
struct Encoder {
    smallest: u64,
    names: HashMap<String, usize>,
}

impl Encoder {
    fn name(&mut self, name: &str) -> usize {
        let shown: String = Printable(name)
            .to_string()
            .chars()
            .take(MAX_NAME_LEN)
            .collect();
        let next = self.names.len();
        *self.names.entry(shown).or_insert(next)
    }

    fn encode(&mut self, name: &str, node: &Node) -> Value {
        let mut children: Vec<_> = node.children.iter().collect();
        children.sort_by(|a, b| {
            b.1.amount
                .cmp(&a.1.amount)
                .then_with(|| a.0.as_str().cmp(b.0.as_str()))
        });
        let large = children
            .iter()
            .take_while(|(_, child)| child.amount.stored >= self.smallest)
            .count();
        let small = children.split_off(large.clamp(MIN_CHILDREN, MAX_CHILDREN).min(children.len()));
        let mut encoded: Vec<Value> = children
            .iter()
            .map(|(name, child)| self.encode(name.shown(), child))
            .collect();
        if !small.is_empty() {
            let joined = Node {
                amount: small.iter().map(|(_, child)| child.amount).sum(),
                ..Node::default()
            };
            encoded.push(self.encode(&format!("[{} more]", grouped(small.len())), &joined));
        }
        json!([
            self.name(name),
            node.amount.stored,
            node.amount.size,
            encoded
        ])
    }
}

pub fn write(path: &Path, inputs: &[PathBuf], tally: &Tally<'_>, summary: &Summary) -> Result<()> {
    let first_file = tally.leaves.keys().next().map(|[file, ..]| file);
    let has_one_file = tally
        .leaves
        .keys()
        .all(|[file, ..]| Some(file) == first_file);
    let (mut root, mut templates) = (Node::default(), HashMap::new());
    for ([file, target, name], amount) in &tally.leaves {
        let template = templates
            .entry(name)
            .or_insert_with(|| tally.names.intern(&template(name.as_str())));
        let path = [file, target, template, name];
        root.add(
            &path[usize::from(has_one_file)..if template == name { 3 } else { 4 }],
            *amount,
        );
    }
    let overhead = summary
        .rows
        .iter()
        .filter(|row| row.name.as_str() == OVERHEAD);
    overhead
        .chain([&summary.rest])
        .for_each(|row| root.add(&[&row.name], row.amount));

    let title = inputs
        .iter()
        .map(|path| path.display().to_string())
        .collect::<Vec<_>>()
        .join(", ");
    let mut encoder = Encoder {
        smallest: summary.total / SMALLEST_SHARE,
        names: HashMap::new(),
    };
    let tree = encoder.encode(&title, &root);
    let mut names: Vec<_> = encoder.names.into_iter().collect();
    names.sort_by_key(|(_, index)| *index);
    let names: Vec<String> = names.into_iter().map(|(name, _)| name).collect();
    let advice = advice(summary).into_iter();
    let advice: Vec<_> = advice.map(|advice| (advice.saving, advice.text)).collect();
    // Without a `<`, no name can end the script element that the data stands in.
    let data = json!({ "names": names, "tree": tree, "advice": advice })
        .to_string()
        .replace('<', "\\u003c");

    let mut output = Output::create(path, Mode::Usual)?;
    output.put(
        include_str!("treemap.html")
            .replacen("@DATA@", &data, 1)
            .as_bytes(),
    )?;
    Ok(Batch::from(output).commit()?)
}
