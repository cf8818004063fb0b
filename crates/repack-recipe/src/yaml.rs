//! YAML as conda-build reads it: numbers stay text, and the last duplicate key wins.

use std::collections::{HashMap, HashSet};

use saphyr_parser::{Event, Parser, ScalarStyle, ScanError, Span, StrInput};

use crate::problem::{Problem, Result};
use crate::text::{Line, Lines, TextFile};

const MAX_NODES: usize = 500_000;
const MAX_TEXT_BYTES: usize = 64 << 20;
const MAX_DEPTH: usize = 64;

#[derive(Debug, Clone)]
pub(crate) struct Node {
    /// For a map's value, the line of its key.
    pub line: usize,
    pub value: Value,
}

#[derive(Debug, Clone)]
pub(crate) enum Value {
    Text { text: String, quoted: bool },
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

impl Node {
    pub fn empty_map(line: usize) -> Self {
        Self {
            line,
            value: Value::Map(Vec::new()),
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.value, Value::Text { text, quoted: false }
            if matches!(text.as_str(), "" | "~" | "null" | "Null" | "NULL"))
    }

    pub fn is_map(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }

    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Text { text, .. } => Some(text),
            _ => None,
        }
    }

    pub fn boolean(&self) -> Option<bool> {
        match self.text()?.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" => Some(false),
            _ => None,
        }
    }

    pub fn entries(&self) -> &[(String, Node)] {
        match &self.value {
            Value::Map(entries) => entries,
            _ => &[],
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries()
            .iter()
            .find(|(name, _)| name == key)
            .map(|(_, node)| node)
    }

    /// A list's items; anything else counts as a list of one.
    pub fn items(&self) -> &[Node] {
        match &self.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn to_json(&self) -> serde_json::Value {
        match &self.value {
            _ if self.is_null() => serde_json::Value::Null,
            Value::Text { text, .. } => text.as_str().into(),
            Value::List(items) => items.iter().map(Self::to_json).collect(),
            Value::Map(entries) => entries
                .iter()
                .map(|(key, node)| (key.clone(), node.to_json()))
                .collect(),
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Size {
    nodes: usize,
    bytes: usize,
}

/// A value that aliases may copy, and what each copy costs.
#[derive(Clone)]
struct Anchored {
    node: Node,
    size: Size,
}

pub(crate) fn parse(file: &TextFile, lines: &Lines) -> Result<Node> {
    let text = lines.joined();
    let events = Parser::new_from_str(&text);
    let mut reader = Reader {
        file,
        lines,
        events,
        anchors: HashMap::new(),
        size: Size::default(),
    };
    Ok(reader.node(0)?.unwrap_or(Node::empty_map(1)))
}

struct Reader<'a> {
    file: &'a TextFile,
    lines: &'a Lines,
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Anchored>,
    size: Size,
}

impl<'a> Reader<'a> {
    /// The next event that is part of a value.
    fn event(&mut self) -> Result<Option<(Event<'a>, Span)>> {
        loop {
            match self.events.next() {
                Some(Ok((Event::StreamStart | Event::DocumentStart(_), _))) => {}
                Some(Ok(event)) => return Ok(Some(event)),
                Some(Err(error)) => return Err(self.explain(&error)),
                None => return Ok(None),
            }
        }
    }

    fn explain(&self, error: &ScanError) -> Problem {
        let line = error.marker().line();
        // Text pasted from a web page has these, and they cannot be seen.
        let mut nearby = self.lines.iter().take(line).rev().take(2);
        let remedy = match nearby.find(|line| line.text.contains('\u{a0}')) {
            Some(Line { number, .. }) => {
                format!("replace the no-break space (U+00A0) on line {number} with a plain one")
            }
            None => "indent with spaces, and quote text that contains `: ` or starts with a symbol"
                .into(),
        };
        let cause = format!("invalid YAML: {}", error.info());
        self.file
            .problem(self.lines.origin(line), cause)
            .remedy(remedy)
    }

    /// Counts what aliases and anchors copy, so that nested ones cannot fill memory.
    fn charge(&mut self, size: Size, line: usize) -> Result<()> {
        self.size.nodes += size.nodes;
        self.size.bytes += size.bytes;
        if self.size.nodes > MAX_NODES || self.size.bytes > MAX_TEXT_BYTES {
            let cause = format!("the YAML expands past the limit of {MAX_NODES} values or 64 MiB");
            return Err(self.file.problem(line, cause).remedy("nest fewer aliases"));
        }
        Ok(())
    }

    /// The next node, or `None` at the end of the enclosing collection.
    fn node(&mut self, depth: usize) -> Result<Option<Node>> {
        let Some((event, span)) = self.event()? else {
            return Ok(None);
        };
        let line = self.lines.origin(span.start.line());
        if depth > MAX_DEPTH {
            let cause = format!("the YAML nests deeper than the limit of {MAX_DEPTH}");
            return Err(self.file.problem(line, cause).remedy("flatten it"));
        }
        let before = self.size;
        let (Event::Scalar(_, _, anchor, _)
        | Event::SequenceStart(anchor, _)
        | Event::MappingStart(anchor, _)) = event
        else {
            return match event {
                Event::Alias(anchor) => self.alias(anchor, line).map(Some),
                _ => Ok(None),
            };
        };
        let value = match event {
            Event::Scalar(text, style, ..) => {
                self.charge(
                    Size {
                        nodes: 0,
                        bytes: text.len(),
                    },
                    line,
                )?;
                Value::Text {
                    text: text.into_owned(),
                    quoted: style != ScalarStyle::Plain,
                }
            }
            Event::SequenceStart(..) => Value::List(self.items(depth + 1)?),
            _ => Value::Map(self.entries(depth + 1)?),
        };
        self.charge(Size { nodes: 1, bytes: 0 }, line)?;
        let node = Node { line, value };
        if anchor != 0 {
            let size = Size {
                nodes: self.size.nodes - before.nodes,
                bytes: self.size.bytes - before.bytes,
            };
            self.charge(size, line)?;
            self.anchors.insert(
                anchor,
                Anchored {
                    node: node.clone(),
                    size,
                },
            );
        }
        Ok(Some(node))
    }

    fn alias(&mut self, anchor: usize, line: usize) -> Result<Node> {
        // An anchor is stored only when its value is complete.
        let Some(Anchored { node, size }) = self.anchors.get(&anchor).cloned() else {
            return Err(self
                .file
                .problem(line, "this alias refers to the value it is part of"));
        };
        self.charge(size, line)?;
        Ok(node)
    }

    fn items(&mut self, depth: usize) -> Result<Vec<Node>> {
        let mut items = Vec::new();
        while let Some(item) = self.node(depth)? {
            items.push(item);
        }
        Ok(items)
    }

    /// A map's own keys outrank those that `<<` merges in, and a later key outranks an earlier one.
    fn entries(&mut self, depth: usize) -> Result<Vec<(String, Node)>> {
        let mut merged = Vec::new();
        let mut own = Vec::new();
        while let Some(key) = self.node(depth)? {
            let Some(name) = key.text() else {
                return Err(self
                    .file
                    .problem(key.line, "a key must be text")
                    .remedy("quote it"));
            };
            let Some(mut value) = self.node(depth)? else {
                break;
            };
            if name == "<<" {
                merged.extend(value.items().iter().rev().flat_map(Node::entries).cloned());
            } else {
                value.line = key.line;
                own.push((name.to_owned(), value));
            }
        }
        let mut seen = HashSet::new();
        let mut entries = Vec::new();
        for (name, node) in merged.into_iter().chain(own).rev() {
            if seen.insert(name.clone()) {
                entries.push((name, node));
            }
        }
        entries.reverse();
        Ok(entries)
    }
}
