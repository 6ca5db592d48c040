//! Moving up and down the tree, whatever the kind of node.

use std::fmt;

use super::{Child, Container, File, Image, Node, Section, Unopened};
use crate::error::{Location, Result};
use crate::io::source::Bytes;

impl Node {
    /// Where it is.
    pub fn location(&self) -> &Location {
        match self {
            Node::File(file) => file.location(),
            Node::Section(section) => &section.location,
            Node::Container(container) => container.location(),
            Node::Image(image) => image.location(),
        }
    }

    /// The node that it is a child of. `None` for the file that was opened.
    pub fn parent(&self) -> Option<Node> {
        match self {
            Node::File(file) => file.parent().cloned(),
            Node::Section(section) => Some(Node::File(section.file.clone())),
            Node::Container(container) => {
                let place = &container.0.place;
                Some(
                    place
                        .section()
                        .map_or_else(|| Node::File(place.file.clone()), Node::Section),
                )
            }
            Node::Image(image) => Some(Node::Container(image.container().clone())),
        }
    }

    /// Reads the children, in input order. One that cannot be read is an error in its place.
    pub fn children(&self) -> Box<dyn Iterator<Item = Result<Node>> + Send> {
        match self {
            Node::File(file) => Box::new(file.children()),
            Node::Section(section) => {
                Box::new(section.containers().map(|found| found.map(Node::Container)))
            }
            Node::Container(container) => {
                let images: Vec<_> = container.images().map(Node::Image).collect();
                Box::new(images.into_iter().map(Ok))
            }
            Node::Image(image) => Box::new(image.nested().into_iter().map(Node::File).map(Ok)),
        }
    }

    /// Its bytes. Those of a member or an image are decompressed.
    pub fn bytes(&self) -> Result<Bytes> {
        match self {
            Node::File(file) => file.bytes(),
            Node::Section(section) => Ok(section.file.load()?.slice(section.info.range.clone())),
            Node::Container(container) => Ok(container.bytes().clone()),
            Node::Image(image) => image.bytes().cloned(),
        }
    }
}

impl File {
    /// Reads its members, its sections that have containers, and the containers outside those.
    pub fn children(&self) -> impl Iterator<Item = Result<Node>> + Send + use<> {
        let children = self.restarted(self.options()).list().children;
        let mut last_section = None;
        children.into_iter().filter_map(move |child| match child {
            Child::File(file) => Some(Ok(Node::File(file))),
            Child::Container(container) => match container.section() {
                Some(section) => {
                    let range = section.info.range.clone();
                    let is_new = last_section.replace(range.clone()) != Some(range);
                    is_new.then_some(Ok(Node::Section(section)))
                }
                None => Some(container.open().map(Node::Container)),
            },
            Child::Error(error) => Some(Err(error)),
        })
    }
}

impl Unopened {
    fn section(&self) -> Option<Section> {
        let info = self.section.clone()?;
        Some(Section {
            file: self.file.clone(),
            location: self.file.location().with_section(info.name.clone()),
            info,
        })
    }
}

impl Section {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.info.name
    }

    /// Reads its containers. Those whose end cannot be found are among the file's children, as errors.
    pub fn containers(&self) -> impl Iterator<Item = Result<Container>> + Send + use<> {
        let range = self.info.range.clone();
        let children = self.file.restarted(self.file.options()).list().children;
        children.into_iter().filter_map(move |child| match child {
            Child::Container(container) if container.section.as_ref()?.range == range => {
                Some(container.open())
            }
            _ => None,
        })
    }
}

macro_rules! debug_as_location {
    ($($node:ident),*) => {$(
        impl fmt::Debug for $node {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}({})", stringify!($node), self.location())
            }
        }
    )*};
}
debug_as_location!(Node, File, Container, Image);
