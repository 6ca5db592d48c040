//! The treemap page: files, then targets, templates and kernels.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{Amount, Row};
use crate::kernel::demangle::template;
use crate::kernel::names::{Name, Names};
use crate::wording::grouped;
use crate::wording::printable::Printable;

/// A page can show only so much. Below this share of the whole, siblings are joined into one box.
const SMALLEST_SHARE: u64 = 100_000;
const MIN_CHILDREN: usize = 12;
const MAX_CHILDREN: usize = 400;
const MAX_NAME_LEN: usize = 2000;

#[derive(Debug, Default)]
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
        children.sort_by(|a, b| (b.1.amount, a.0.as_str()).cmp(&(a.1.amount, b.0.as_str())));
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

/// All bytes as nested boxes.
#[derive(Debug)]
pub struct Treemap(Node);

impl Treemap {
    /// `leaves` are by file, target and kernel.
    pub(super) fn new(
        leaves: &HashMap<[Name; 3], Amount>,
        leftovers: &[Row],
        names: &Names,
    ) -> Treemap {
        let first_file = leaves.keys().next().map(|[file, ..]| file);
        let has_one_file = leaves.keys().all(|[file, ..]| Some(file) == first_file);
        let (mut root, mut templates) = (Node::default(), HashMap::new());
        for ([file, target, name], amount) in leaves {
            let template = templates
                .entry(name)
                .or_insert_with(|| names.intern(&template(name.as_str())));
            let path = [file, target, template, name];
            let end = if template == name { 3 } else { 4 };
            root.add(&path[usize::from(has_one_file)..end], *amount);
        }
        for row in leftovers {
            root.add(&[&row.name], row.amount);
        }
        Treemap(root)
    }

    /// A page that loads nothing. `advice` is shown with the bytes that each piece would save.
    pub fn to_html(&self, title: &str, advice: &[(u64, &str)]) -> String {
        let mut encoder = Encoder {
            smallest: self.0.amount.stored / SMALLEST_SHARE,
            names: HashMap::new(),
        };
        let tree = encoder.encode(title, &self.0);
        let mut names: Vec<_> = encoder.names.into_iter().collect();
        names.sort_by_key(|(_, index)| *index);
        let names: Vec<String> = names.into_iter().map(|(name, _)| name).collect();
        let data = json!({ "names": names, "tree": tree, "advice": advice });
        // Without a `<`, no name can end the script element that the data stands in.
        let data = data.to_string().replace('<', "\\u003c");
        include_str!("treemap.html").replacen("@DATA@", &data, 1)
    }
}
