//! YAML as a tree whose scalars keep their spelling and whose nodes can name their line.
//!
//! serde_yaml's own `Value` does neither: it reads `version: 1.10` as 1.1.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;

use serde::de::{self, Deserialize, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_yaml::Deserializer;

#[derive(Debug)]
pub struct Node {
    /// The index taken at each level from the root.
    route: Vec<usize>,
    /// The keys from the root, joined with dots.
    pub key: String,
    pub content: Content,
}

#[derive(Debug)]
pub enum Content {
    Null,
    Text(String),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

/// What is wrong with a node.
#[derive(Debug)]
pub struct Flaw {
    route: Vec<usize>,
    pub message: String,
}

/// YAML copied from a web page has no-break spaces where its structure needs plain ones.
pub fn read(file: &Path, max_bytes: u64) -> anyhow::Result<String> {
    Ok(super::read_text(file, max_bytes)?.replace('\u{a0}', " "))
}

pub fn parse(text: &str) -> Result<Node, serde_yaml::Error> {
    let shape: Shape = serde_yaml::from_str(text)?;
    if let Shape::Null = shape {
        return Ok(Node { route: Vec::new(), key: String::new(), content: Content::Null });
    }
    Spelling { shape: &shape, route: Vec::new(), key: String::new() }
        .deserialize(Deserializer::from_str(text))
}

impl Node {
    pub fn flaw(&self, why: impl fmt::Display) -> Flaw {
        let key = if self.key.is_empty() { "the file" } else { &self.key };
        Flaw { route: self.route.clone(), message: format!("{key} {why}") }
    }

    /// The trimmed text, or `None` where it is null or empty.
    pub fn text(&self) -> Result<Option<&str>, Flaw> {
        match &self.content {
            Content::Null => Ok(None),
            Content::Text(text) if text.starts_with(['“', '‘']) && text.ends_with(['”', '’']) => {
                Err(self.flaw("is in curly quotes; use straight ones"))
            }
            Content::Text(text) => Ok(Some(text.trim()).filter(|text| !text.is_empty())),
            _ => Err(self.flaw("must be text; put it in quotes if it starts with [ or {")),
        }
    }

    /// A list's items. A lone value counts as a list of one.
    pub fn items(&self) -> &[Node] {
        match &self.content {
            Content::Null => &[],
            Content::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// A map's entries, after those that it merges in with `<<`, so that later ones win.
    pub fn entries(&self) -> Result<Vec<(&str, &Node)>, Flaw> {
        let own = match &self.content {
            Content::Null => return Ok(Vec::new()),
            Content::Map(own) => own,
            _ => return Err(self.flaw("must hold `key: value` lines, indented below it")),
        };
        self.check_distinct(str::to_owned)?;
        let mut entries: Vec<(&str, &Node)> = Vec::new();
        for (_, merged) in own.iter().filter(|(key, _)| key == "<<") {
            for source in merged.items().iter().rev() {
                entries.extend(source.entries()?);
            }
        }
        entries.extend(own.iter().filter(|(key, _)| key != "<<").map(|(k, node)| (k.trim(), node)));
        Ok(entries)
    }

    /// A list of bare names, as the entries of a map that says nothing about each.
    pub fn names(&self) -> Result<Option<Vec<(&str, Node)>>, Flaw> {
        let Content::List(items) = &self.content else { return Ok(None) };
        let mut names = Vec::new();
        for item in items {
            let Content::Text(_) = item.content else { return Ok(None) };
            let name = item.text()?.unwrap_or_default();
            let key = format!("{}.{}", self.key, crate::domain::text::one_line(name, 80));
            names.push((name, Node { route: item.route.clone(), key, content: Content::Null }));
        }
        Ok(Some(names))
    }

    /// As `entries`, with keys in lower case and words joined by `_`.
    pub fn fields(&self) -> Result<Vec<(String, &Node)>, Flaw> {
        let plain = |key: &str| key.to_lowercase().replace(['-', ' '], "_");
        self.check_distinct(plain)?;
        Ok(self.entries()?.into_iter().map(|(key, node)| (plain(key), node)).collect())
    }

    fn check_distinct(&self, fold: impl Fn(&str) -> String) -> Result<(), Flaw> {
        let Content::Map(own) = &self.content else { return Ok(()) };
        let mut seen: BTreeSet<String> = BTreeSet::new();
        let repeat = own.iter().find(|(key, _)| !seen.insert(fold(key)));
        repeat.map_or(Ok(()), |(_, node)| Err(node.flaw("is listed twice")))
    }
}

impl Flaw {
    /// The parser gives positions only with errors, so this reads again and fails on the node.
    pub fn line(&self, text: &str) -> usize {
        let error = FailAt(&self.route).deserialize(Deserializer::from_str(text)).err();
        error.and_then(|error| error.location()).map_or(1, |location| location.line())
    }
}

/// What a first reading learns. A scalar's spelling is lost by then.
enum Shape {
    Null,
    Scalar,
    List(Vec<Shape>),
    Map(Vec<Shape>),
}

impl Shape {
    fn children(&self) -> &[Shape] {
        match self {
            Self::List(children) | Self::Map(children) => children,
            Self::Null | Self::Scalar => &[],
        }
    }
}

impl<'de> Deserialize<'de> for Shape {
    fn deserialize<D: de::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Self::Scalar)
    }
}

macro_rules! scalars {
    ($($visit:ident($kind:ty)),*) => {
        $(fn $visit<E: de::Error>(self, _: $kind) -> Result<Shape, E> {
            Ok(Shape::Scalar)
        })*
    };
}

impl<'de> Visitor<'de> for Shape {
    type Value = Shape;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value; put one that starts with ! in quotes")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_i128(i128), visit_u64(u64));
    scalars!(visit_u128(u128), visit_f64(f64), visit_str(&str));

    fn visit_unit<E: de::Error>(self) -> Result<Shape, E> {
        Ok(Shape::Null)
    }

    fn visit_none<E: de::Error>(self) -> Result<Shape, E> {
        Ok(Shape::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Shape, A::Error> {
        let items = std::iter::from_fn(|| input.next_element().transpose());
        items.collect::<Result<_, _>>().map(Shape::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Shape, A::Error> {
        let entries = std::iter::from_fn(|| input.next_entry::<IgnoredAny, Shape>().transpose());
        entries.map(|entry| Ok(entry?.1)).collect::<Result<_, _>>().map(Shape::Map)
    }
}

/// Reads a document whose shape is known, asking for each scalar as a string.
struct Spelling<'a> {
    shape: &'a Shape,
    route: Vec<usize>,
    key: String,
}

impl Spelling<'_> {
    fn child<'b>(&self, shape: &'b Shape, index: usize, name: &str) -> Spelling<'b> {
        let key =
            if self.key.is_empty() { name.to_owned() } else { format!("{}.{name}", self.key) };
        let key = crate::domain::text::one_line(&key, 120);
        Spelling { shape, route: [&self.route[..], &[index]].concat(), key }
    }
}

impl<'de> DeserializeSeed<'de> for Spelling<'_> {
    type Value = Node;

    fn deserialize<D: de::Deserializer<'de>>(self, input: D) -> Result<Node, D::Error> {
        let content = match self.shape {
            Shape::Null => IgnoredAny::deserialize(input).map(|_| Content::Null)?,
            Shape::List(_) => input.deserialize_seq(&self)?,
            Shape::Map(_) => input.deserialize_map(&self)?,
            Shape::Scalar => Content::Text(String::deserialize(input)?),
        };
        Ok(Node { route: self.route, key: self.key, content })
    }
}

impl<'de> Visitor<'de> for &Spelling<'_> {
    type Value = Content;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list or a map")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Content, A::Error> {
        let mut items: Vec<Node> = Vec::new();
        for (index, shape) in self.shape.children().iter().enumerate() {
            items.extend(input.next_element_seed(self.child(shape, index, &index.to_string()))?);
        }
        Ok(Content::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Content, A::Error> {
        let mut entries: Vec<(String, Node)> = Vec::new();
        for (index, shape) in self.shape.children().iter().enumerate() {
            let Some(name) = input.next_key::<String>()? else { break };
            let node = input.next_value_seed(self.child(shape, index, &name))?;
            entries.push((name, node));
        }
        Ok(Content::Map(entries))
    }
}

/// Follows a route and fails on its last key or item.
struct FailAt<'a>(&'a [usize]);

impl<'de> DeserializeSeed<'de> for FailAt<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for FailAt<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("nothing")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<(), A::Error> {
        let (&index, rest) = self.0.split_first().ok_or_else(|| de::Error::custom("here"))?;
        for _ in 0..index {
            input.next_element::<IgnoredAny>()?;
        }
        input.next_element_seed(FailAt(rest)).map(drop)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<(), A::Error> {
        let (&index, rest) = self.0.split_first().ok_or_else(|| de::Error::custom("here"))?;
        for _ in 0..index {
            input.next_entry::<IgnoredAny, IgnoredAny>()?;
        }
        if rest.is_empty() {
            return input.next_key_seed(FailAt(rest)).map(drop);
        }
        input.next_key::<IgnoredAny>()?;
        input.next_value_seed(FailAt(rest))
    }
}
