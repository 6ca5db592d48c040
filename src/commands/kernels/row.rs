//! One kernel on one target, as the columns of JSON and CSV.

use std::sync::Arc;

use anyhow::Result;
use gpu_code_object::{Kernel, Target};

use super::Args;
use crate::figures::{Field, Figures};
use crate::names::Name;
use crate::report::{LOCATION, Value, location_values};
use crate::walk::{Kind, Location};

/// The image that a kernel is in.
pub struct Origin {
    pub location: Location,
    pub target: Target,
    pub target_name: String,
    pub kind: Kind,
}

#[derive(PartialEq, Eq, Hash)]
pub struct Argument {
    pub offset: u32,
    pub size: u32,
    pub kind: Option<String>,
    pub type_name: Option<String>,
    pub name: Option<String>,
}

pub struct Row {
    pub origin: Arc<Origin>,
    pub name: Name,
    pub figures: Figures,
    pub arguments: Option<Arc<[Argument]>>,
}

impl Row {
    pub fn values(&self, args: &Args) -> impl Iterator<Item = Value<'_>> {
        let demangled = args.demangle.then(|| self.name.demangled());
        values(
            &self.origin,
            self.name.as_str(),
            &self.figures,
            demangled,
            self.arguments.as_deref(),
        )
    }
}

pub fn arguments(kernel: &Kernel<'_>) -> Result<Arc<[Argument]>> {
    let own = |arg: gpu_code_object::Arg<'_>| Argument {
        offset: arg.offset,
        size: arg.size,
        kind: arg.kind.map(Into::into),
        type_name: arg.type_name.map(Into::into),
        name: arg.name.map(Into::into),
    };
    Ok(kernel.args()?.into_iter().map(own).collect())
}

pub fn columns(args: &Args) -> impl Iterator<Item = &'static str> {
    (LOCATION.into_iter().chain(["target", "kind", "name"]))
        .chain(Field::all().map(Field::key))
        .chain(["scratch_is_lower_bound"])
        .chain(args.demangle.then_some("demangled"))
        .chain(args.args.then_some("args"))
}

pub fn values<'a>(
    origin: &'a Origin,
    name: &'a str,
    figures: &'a Figures,
    demangled: Option<&'a str>,
    arguments: Option<&'a [Argument]>,
) -> impl Iterator<Item = Value<'a>> {
    let argument = |argument: &'a Argument| {
        Value::Object(vec![
            ("offset", argument.offset.into()),
            ("size", argument.size.into()),
            ("kind", argument.kind.as_deref().into()),
            ("type", argument.type_name.as_deref().into()),
            ("name", argument.name.as_deref().into()),
        ])
    };
    (location_values(&origin.location).into_iter())
        .chain([&origin.target_name, origin.kind.name(), name].map(Value::from))
        .chain(Field::all().map(|field| figures.get(field).into()))
        .chain([figures.scratch_is_lower_bound.into()])
        .chain(demangled.map(Value::from))
        .chain(arguments.map(|arguments| arguments.iter().map(argument).collect()))
}
