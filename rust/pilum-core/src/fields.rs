use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Fields};

use crate::spelling::typos;
use crate::types::plain_field;
use crate::{Error, Result};

/// Every column of a schema and, at any depth, every field of its structs, numbered depth first.
///
/// These are the things that can be read, filtered on and indexed by name. Lists and maps are opaque.
#[derive(Debug)]
pub struct FieldTree {
    nodes: Vec<FieldNode>,
    roots: Vec<usize>,
    by_name: HashMap<String, usize>,
}

/// A column, or a field of a struct.
#[derive(Debug)]
pub struct FieldNode {
    /// The dotted path. A part that holds a dot or a quote is in double quotes, so no two are alike.
    pub name: String,
    /// The field as the schema declares it.
    pub declared: FieldRef,
    /// The field as it is read: of [plain type](crate::types::plain_type), and nullable if a parent is.
    pub plain: FieldRef,
    /// The struct that holds it.
    pub parent: Option<usize>,
    /// How many structs hold it.
    pub depth: usize,
    /// Its fields, if it is a struct.
    pub children: Vec<usize>,
}

/// One part of a dotted name, as a user wrote it.
#[derive(Debug, Clone, Copy)]
pub struct NamePart<'a> {
    /// The text, without quotes.
    pub text: &'a str,
    /// A quoted name must match exactly; a bare one may differ in case.
    pub quoted: bool,
}

impl FieldTree {
    /// Numbers `fields`. Two siblings with one name are an error.
    pub fn new(fields: &Fields) -> Result<Self> {
        let mut tree = Self { nodes: Vec::new(), roots: Vec::new(), by_name: HashMap::new() };
        tree.roots = tree.add(fields, None)?;
        Ok(tree)
    }

    fn add(&mut self, fields: &Fields, parent: Option<usize>) -> Result<Vec<usize>> {
        let mut added = Vec::with_capacity(fields.len());
        for field in fields {
            let number = self.nodes.len();
            let name = self.path(parent, field.name());
            if self.by_name.insert(name.clone(), number).is_some() {
                return Err(Error::invalid(format!("there are two columns named {name:?}; rename one")));
            }
            if name.contains('\0') {
                return Err(Error::invalid("a column's name cannot hold a zero byte"));
            }

            let above = parent.map(|parent| &self.nodes[parent]);
            let nullable = field.is_nullable() || above.is_some_and(|above| above.plain.is_nullable());
            let plain = Arc::new(plain_field(field).with_nullable(nullable));
            let depth = above.map_or(0, |above| above.depth + 1);
            self.nodes.push(FieldNode { name, declared: field.clone(), plain, parent, depth, children: Vec::new() });
            if let DataType::Struct(children) = unpacked(field.data_type()) {
                self.nodes[number].children = self.add(children, Some(number))?;
            }
            added.push(number);
        }
        Ok(added)
    }

    fn path(&self, parent: Option<usize>, name: &str) -> String {
        let prefix = parent.map(|parent| format!("{}.", self.nodes[parent].name)).unwrap_or_default();
        if name.contains(['.', '"']) { format!("{prefix}\"{}\"", name.replace('"', "\"\"")) } else { prefix + name }
    }

    /// All nodes, depth first.
    pub fn nodes(&self) -> &[FieldNode] {
        &self.nodes
    }

    /// The numbers of the top-level columns.
    pub fn roots(&self) -> &[usize] {
        &self.roots
    }

    /// The position of a node's column among the columns, and then of each field on the way to it among its siblings.
    pub fn path_to(&self, node: usize) -> Vec<usize> {
        let parent = self.nodes[node].parent;
        let mut path = parent.map(|parent| self.path_to(parent)).unwrap_or_default();
        path.extend(self.children_of(parent).iter().position(|&sibling| sibling == node));
        path
    }

    fn children_of(&self, parent: Option<usize>) -> &[usize] {
        parent.map_or(&self.roots, |parent| &self.nodes[parent].children)
    }

    /// The node with exactly this [`FieldNode::name`].
    pub fn named(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    /// The field of `parent`, or the top-level column, that is called exactly `name`.
    pub fn child(&self, parent: Option<usize>, name: &str) -> Option<usize> {
        self.named(&self.path(parent, name))
    }

    /// Resolves one part of a name below `parent`. An unknown name gives an error that suggests one that is close.
    pub fn resolve(&self, parent: Option<usize>, part: NamePart<'_>) -> Result<usize> {
        if let Some(exact) = self.child(parent, part.text) {
            return Ok(exact);
        }
        let siblings = self.children_of(parent).iter().copied();
        let lowered = |node: usize| self.nodes[node].declared.name().to_lowercase();
        let wanted = part.text.to_lowercase();
        let path = self.path(parent, part.text);
        let alike: Vec<_> = siblings.clone().filter(|&node| !part.quoted && lowered(node) == wanted).collect();
        match alike[..] {
            [only] => Ok(only),
            [first, second, ..] => Err(Error::invalid(format!(
                "column {path:?} could be {:?} or {:?}; write it in its exact case",
                self.nodes[first].name, self.nodes[second].name
            ))),
            [] => {
                let nearest = siblings.filter_map(|node| Some((typos(&wanted, &lowered(node))?, node))).min();
                let hint = nearest.map(|(_, node)| format!("; did you mean {:?}?", self.nodes[node].name));
                Err(Error::invalid(format!("no column {path:?}{}", hint.unwrap_or_default())))
            }
        }
    }

    /// Resolves a name given outside SQL: a column's exact name, or else a dotted path with optional quotes.
    pub fn resolve_name(&self, name: &str) -> Result<usize> {
        if let Some(exact) = self.child(None, name).or_else(|| self.named(name)) {
            return Ok(exact);
        }

        let mut parent = None;
        let mut rest = name;
        loop {
            let quoted = ['"', '`'].into_iter().find_map(|quote| rest.strip_prefix(quote)?.split_once(quote));
            let (text, after) = quoted.unwrap_or_else(|| rest.split_at(rest.find('.').unwrap_or(rest.len())));
            let found = self.resolve(parent, NamePart { text, quoted: quoted.is_some() })?;
            match after.strip_prefix('.') {
                Some(more) => {
                    parent = Some(found);
                    rest = more;
                }
                None if after.is_empty() => return Ok(found),
                None => return Err(Error::invalid(format!("no column {name:?}"))),
            }
        }
    }
}

/// The type of the values of a dictionary or of runs.
fn unpacked(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => unpacked(values),
        DataType::RunEndEncoded(_, values) => unpacked(values.data_type()),
        other => other,
    }
}

impl std::ops::Index<usize> for FieldTree {
    type Output = FieldNode;

    fn index(&self, node: usize) -> &FieldNode {
        &self.nodes[node]
    }
}
