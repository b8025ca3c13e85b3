//! Whether one schema can read what another wrote, by the specification's rules of schema resolution.

use std::collections::{HashMap, HashSet};

use super::{Named, Node, Schema, Shape, label};
use crate::logical::Logical;

struct Resolution<'a> {
    reader: &'a Schema,
    writer: &'a Schema,
    /// Pairs of named types, each of which is compared once.
    met: HashSet<(usize, usize)>,
    waiting: Vec<(usize, usize)>,
    obstacles: Vec<String>,
}

pub(crate) fn obstacles(reader: &Schema, writer: &Schema) -> Vec<String> {
    let mut resolution = Resolution { reader, writer, met: HashSet::new(), waiting: Vec::new(), obstacles: Vec::new() };
    resolution.resolve(&reader.root, &writer.root, "the schema");
    while let Some((read, written)) = resolution.waiting.pop() {
        resolution.resolve_named(&reader.named[read], &writer.named[written]);
    }
    resolution.obstacles
}

fn unqualified(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

fn decimals_agree(read: &Option<Logical>, written: &Option<Logical>) -> bool {
    !matches!((read, written), (Some(Logical::Decimal { .. }), Some(Logical::Decimal { .. }))) || read == written
}

impl Resolution<'_> {
    /// Without a look inside.
    fn matches(&self, read: &Node, written: &Node) -> bool {
        use Node::*;
        match (read, written) {
            (Bytes(read), Bytes(written)) => decimals_agree(read, written),
            (Named(read), Named(written)) => {
                let (read, written) = (&self.reader.named[*read], &self.writer.named[*written]);
                let mut names = read.aliases.iter().chain([&read.full_name]);
                names.any(|name| unqualified(name) == unqualified(&written.full_name))
                    && match (&read.shape, &written.shape) {
                        (Shape::Fixed(size, one), Shape::Fixed(same, other)) => {
                            size == same && decimals_agree(one, other)
                        }
                        (one, other) => std::mem::discriminant(one) == std::mem::discriminant(other),
                    }
            }
            (Long(_) | Float | Double, Int(_)) | (Float | Double, Long(_)) | (Double, Float) => true,
            (String, Bytes(_)) | (Bytes(_), String) => true,
            _ => std::mem::discriminant(read) == std::mem::discriminant(written),
        }
    }

    fn resolve(&mut self, read: &Node, written: &Node, place: &str) {
        let (reader, writer) = (&self.reader.named, &self.writer.named);
        if let Node::Union(branches) = written {
            return branches.iter().for_each(|branch| self.resolve(read, branch, place));
        }
        let choices = if let Node::Union(branches) = read { &branches[..] } else { std::slice::from_ref(read) };
        let matching = || choices.iter().filter(|choice| self.matches(choice, written));
        let chosen = matching().find(|choice| label(choice, reader) == label(written, writer)).or(matching().next());
        match (chosen, written) {
            (None, _) => self.obstacles.push(format!(
                "{place} was written as {}, which cannot be read as this {}",
                label(written, writer),
                label(read, reader)
            )),
            (Some(Node::Array(read) | Node::Map(read)), Node::Array(written) | Node::Map(written)) => {
                self.resolve(read, written, place);
            }
            (Some(Node::Named(read)), Node::Named(written)) if self.met.insert((*read, *written)) => {
                self.waiting.push((*read, *written));
            }
            _ => {}
        }
    }

    fn resolve_named(&mut self, read: &Named, written: &Named) {
        match (&read.shape, &written.shape) {
            (Shape::Record(fields), Shape::Record(written)) => {
                let written: HashMap<_, _> = written.iter().map(|field| (&field.name, field)).collect();
                for field in fields {
                    let place = format!("`{}.{}`", read.full_name, field.name);
                    match [&field.name].into_iter().chain(&field.aliases).find_map(|name| written.get(name)) {
                        Some(written) => self.resolve(&field.node, &written.node, &place),
                        None if field.has_default => {}
                        None => self.obstacles.push(format!("{place} was not written, and has no default")),
                    }
                }
            }
            (Shape::Enum { symbols, has_default: false }, Shape::Enum { symbols: written, .. }) => {
                let known: HashSet<_> = symbols.iter().collect();
                let lacking = written.iter().filter(|symbol| !known.contains(symbol));
                self.obstacles.extend(lacking.map(|it| format!("`{}` lacks {it}, and has no default", read.full_name)));
            }
            _ => {}
        }
    }
}
