//! The kernels that one image of a container lacks and another has.

use std::collections::{HashMap, HashSet};

use crate::kernel::names::Name;

/// The kernels of `others` that are not among `own`, each once.
///
/// rocPRIM and its like instantiate a template once for each target, and launch the GPU's own. So
/// an instance is not lacking where `own` has as many of that template as the other image does.
pub(super) fn lacking<'a>(
    own: &[&'a Name],
    others: impl Iterator<Item = &'a [Name]>,
) -> Vec<&'a Name> {
    let mut seen: HashSet<&Name> = own.iter().copied().collect();
    let (mut lacking, mut own_instances) = (Vec::new(), None);
    for other in others {
        if other.iter().all(|name| seen.contains(name)) {
            continue;
        }
        let own_instances = own_instances.get_or_insert_with(|| instances(own.iter().copied()));
        let other_instances = instances(other.iter());
        let has_counterpart = |name: &Name| {
            template(name.as_str())
                .is_some_and(|key| own_instances.get(key) >= other_instances.get(key))
        };
        lacking.extend(
            other
                .iter()
                .filter(|name| !has_counterpart(name) && seen.insert(name)),
        );
    }
    lacking
}

fn instances<'a>(names: impl Iterator<Item = &'a Name>) -> HashMap<&'a str, usize> {
    let mut counts = HashMap::new();
    for key in names.filter_map(|name| template(name.as_str())) {
        *counts.entry(key).or_default() += 1;
    }
    counts
}

/// A mangled name up to its template arguments, if it has any. Demangling would take far longer.
fn template(name: &str) -> Option<&str> {
    function(name).filter(|start| name[start.len()..].starts_with('I'))
}

/// A mangled name up to its parameters or template arguments.
pub(super) fn function(name: &str) -> Option<&str> {
    let mut rest = name.strip_prefix("_Z")?.trim_start_matches(['N', 'L']);
    loop {
        let identifier = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let len: usize = rest[..rest.len() - identifier.len()].parse().ok()?;
        rest = identifier.get(len..)?;
        let next = rest.trim_start_matches('L');
        if !name.starts_with("_ZN") || !next.starts_with(|c: char| c.is_ascii_digit()) {
            return Some(&name[..name.len() - rest.len()]).filter(|_| !rest.is_empty());
        }
        rest = next;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::names::Names;

    fn missing(own: &[&str], other: &[&str]) -> Vec<String> {
        let names = Names::default();
        let [own, other] =
            [own, other].map(|list| Vec::from_iter(list.iter().map(|name| names.intern(name))));
        let found = lacking(&Vec::from_iter(&own), [&other[..], &other[..]].into_iter());
        found.into_iter().map(Name::to_string).collect()
    }

    #[test]
    fn an_instance_for_another_target_is_not_lacking_but_an_extra_one_is() {
        let [a, b] = ["_ZN3lib4scanILi942EEEvv", "_ZN3lib4scanILi950EEEvv"];
        assert!(missing(&[a], &[b]).is_empty());
        assert_eq!(missing(&[a], &[a, b]), [b]);
        assert_eq!(missing(&["_ZN3lib4sortILi942EEEvv"], &[b]), [b]);
        assert_eq!(missing(&["_Z3oldPi"], &["_Z3newPi"]), ["_Z3newPi"]);
    }
}
