//! Reads YAML into a tree that remembers where each node was written.
//!
//! Invariant: with its aliases expanded, a tree is at most 64 deep and about 2 MB, and no map repeats a key.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;

use serde_json::{Number, Value};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, ScanError, Span, Tag};

use crate::problem::{Flaw, Invalid, locate, quoted};

const MAX_DEPTH: usize = 64;
const MAX_EXPANDED_BYTES: usize = 2 << 20;
/// What a node adds to the expanded size besides its text. A file without aliases always fits.
const NODE_BYTES: usize = 4;
const QUOTE_IT: &str = "put quotes around a value that contains `: ` or ` #`, or starts with one of { [ ! * & @ % \" '";

/// Reads any file by the rules of a workflow file's YAML.
pub fn read_yaml(source: &str) -> Result<Value, Invalid> {
    let (source, mut flaws) = (normalize(source), Vec::new());
    match read(&source, &mut flaws) {
        Ok(root) if flaws.is_empty() => Ok(root.to_json()),
        Ok(_) => Err(locate(&source, flaws)),
        Err(flaw) => Err(locate(&source, vec![flaw])),
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Node {
    pub span: Range<usize>,
    pub kind: Kind,
    height: usize,
    expanded_bytes: usize,
}

#[derive(Debug, Clone)]
pub(crate) enum Kind {
    /// `plain` is false for text in quotes or a block, which is never a number, a boolean or null.
    Scalar {
        text: Rc<str>,
        plain: bool,
    },
    List(Rc<[Node]>),
    Map(Rc<[MapEntry]>),
}

#[derive(Debug, Clone)]
pub(crate) struct MapEntry {
    pub name: Rc<str>,
    pub key: Node,
    pub value: Node,
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(&self.kind, Kind::Scalar { text, plain: true } if matches!(&**text, "" | "~" | "null" | "Null" | "NULL"))
    }

    /// A scalar as it was written, so that `1.10` and `007` lose nothing where text is wanted.
    pub fn text(&self) -> Option<&str> {
        match &self.kind {
            Kind::Scalar { text, .. } if !self.is_null() => Some(text),
            _ => None,
        }
    }

    /// A map's entries; none for any other node.
    pub fn entries(&self) -> &[MapEntry] {
        match &self.kind {
            Kind::Map(entries) => entries,
            _ => &[],
        }
    }

    pub fn get(&self, name: &str) -> Option<&Node> {
        self.entries().iter().find(|entry| &*entry.name == name).map(|entry| &entry.value)
    }

    /// Only `true` and `false` are booleans and only JSON's numbers are numbers: `on`, `no`, `09:30` and `007` are text.
    pub fn to_json(&self) -> Value {
        match &self.kind {
            _ if self.is_null() => Value::Null,
            Kind::Scalar { text, plain: true } => match &**text {
                "true" | "True" | "TRUE" => Value::Bool(true),
                "false" | "False" | "FALSE" => Value::Bool(false),
                // A commit's hash such as `12e4567` is past any number's range.
                text => match text.parse::<Number>() {
                    Ok(number) if number.as_f64().is_some() => number.into(),
                    _ => text.into(),
                },
            },
            Kind::Scalar { text, .. } => Value::from(&**text),
            Kind::List(items) => items.iter().map(Node::to_json).collect(),
            Kind::Map(entries) => {
                entries.iter().map(|entry| (&*entry.name, entry.value.to_json())).collect()
            }
        }
    }
}

/// Drops a byte order mark and turns every line ending into `\n`. Lines and columns stay as an editor shows them.
pub(crate) fn normalize(source: &str) -> Cow<'_, str> {
    let source = source.strip_prefix('\u{feff}').unwrap_or(source);
    if source.contains('\r') {
        source.replace("\r\n", "\n").replace('\r', "\n").into()
    } else {
        source.into()
    }
}

/// Reads the one document of `source`. Repeated keys go to `flaws`; any other flaw ends the reading.
pub(crate) fn read(source: &str, flaws: &mut Vec<Flaw>) -> Result<Node, Flaw> {
    let mut reader = Reader { open: Vec::new(), anchors: HashMap::new(), root: None, flaws };
    for event in Parser::new_from_str(source) {
        let (event, span) = event.map_err(|error| syntax_flaw(&error, source))?;
        reader.take(event, span)?;
    }
    reader.root.ok_or_else(|| {
        Flaw::new("the file is empty").help("`tripline init` writes a workflow to start from")
    })
}

/// A file's data, with its aliases expanded and no default applied. Absent if it is not YAML.
pub(crate) fn as_written(source: &str) -> Option<Value> {
    read(&normalize(source), &mut Vec::new()).ok().map(|root| root.to_json())
}

fn syntax_flaw(error: &ScanError, source: &str) -> Flaw {
    let cause = error.info();
    let offset = error.marker().byte_offset().unwrap_or_default();
    if cause.contains("recursion limit") {
        return too_deep().at(offset);
    }
    // Both of these read as text, so the parser fails only further on.
    let before = source.get(..offset).unwrap_or(source);
    let line_of = |is_odd: fn(&str) -> bool| before.lines().position(is_odd).map(|at| at + 1);
    let help = if cause.contains("tab") {
        "indent with spaces".into()
    } else if let Some(line) = line_of(|it| it.contains(":\u{a0}") || it.starts_with('\u{a0}')) {
        format!("line {line} has a no-break space, as text from a web page may; type a plain one")
    } else if let Some(line) = line_of(|it| it.trim_start().starts_with("//")) {
        format!("line {line} starts with `//`; a comment starts with `#`")
    } else {
        format!("check the indentation, and {QUOTE_IT}")
    };
    Flaw::new(format!("this is not valid YAML: {cause}")).help(help).at(offset)
}

fn too_deep() -> Flaw {
    Flaw::new(format!("the file is nested more than {MAX_DEPTH} deep")).help("flatten the value")
}

struct Reader<'f> {
    open: Vec<Open>,
    anchors: HashMap<usize, Node>,
    root: Option<Node>,
    flaws: &'f mut Vec<Flaw>,
}

/// A list or map whose end has not come yet. A map's children are its keys and values in turn.
struct Open {
    start: usize,
    anchor: usize,
    children: Vec<Node>,
    expanded_bytes: usize,
}

impl Reader<'_> {
    fn take(&mut self, event: Event<'_>, span: Span) -> Result<(), Flaw> {
        let tag_start = span.tag_start().and_then(|mark| mark.byte_offset());
        let span = span.byte_range().unwrap_or_default();
        if let Some(tag) = event.tag().filter(|tag| !is_text_tag(tag)) {
            let message = format!(
                "YAML reads {} as a tag, which workflows do not use",
                quoted(&tag.original())
            );
            let help = "put quotes around a value that starts with `!`";
            return Err(Flaw::new(message).help(help).at(tag_start.unwrap_or(span.start)));
        }
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let kind = Kind::Scalar {
                    text: value.as_ref().into(),
                    plain: matches!(style, ScalarStyle::Plain { .. }) && tag.is_none(),
                };
                self.add(
                    Node { span, kind, height: 0, expanded_bytes: NODE_BYTES + value.len() },
                    anchor_id,
                )
            }
            Event::Alias { anchor_id, .. } => match self.anchors.get(&anchor_id) {
                Some(node) => self.add(Node { span, ..node.clone() }, 0),
                None => {
                    Err(Flaw::new("this alias is inside the value that it names").at(span.start))
                }
            },
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                if self.open.len() == MAX_DEPTH {
                    return Err(too_deep().at(span.start));
                }
                self.open.push(Open {
                    start: span.start,
                    anchor: anchor_id,
                    children: Vec::new(),
                    expanded_bytes: NODE_BYTES,
                });
                Ok(())
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(Open { start, anchor, children, expanded_bytes }) = self.open.pop() else {
                    return Ok(());
                };
                let height = 1 + children.iter().map(|child| child.height).max().unwrap_or(0);
                let kind = match event {
                    Event::MappingEnd { .. } => Kind::Map(self.pair(&children)?.into()),
                    _ => Kind::List(children.into()),
                };
                self.add(Node { span: start..span.end, kind, height, expanded_bytes }, anchor)
            }
            _ => Ok(()),
        }
    }

    fn add(&mut self, node: Node, anchor: usize) -> Result<(), Flaw> {
        let start = node.span.start;
        if self.open.len() + node.height > MAX_DEPTH {
            return Err(too_deep().at(start));
        }
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        match self.open.last_mut() {
            Some(parent) => {
                parent.expanded_bytes += node.expanded_bytes;
                parent.children.push(node);
                if parent.expanded_bytes > MAX_EXPANDED_BYTES {
                    return Err(Flaw::new("the aliases expand the file to more than 2 MB")
                        .help("repeat less")
                        .at(start));
                }
            }
            // An empty document, as after a closing `---`.
            None if node.is_null() => {}
            None if self.root.is_some() => {
                let help = "write one workflow in each file";
                return Err(Flaw::new("the file holds more than one YAML document")
                    .help(help)
                    .at(start));
            }
            None => self.root = Some(node),
        }
        Ok(())
    }

    /// Pairs keys with values, and fills in what `<<` merges.
    fn pair(&mut self, children: &[Node]) -> Result<Vec<MapEntry>, Flaw> {
        let mut names = HashSet::new();
        let mut entries = Vec::new();
        let mut merged: &[Node] = &[];
        for [key, value] in children.as_chunks().0 {
            let Kind::Scalar { text: name, plain } = &key.kind else {
                let help =
                    "put quotes around a value that starts with a template: \"{{ event.id }}\"";
                return Err(Flaw::new("YAML reads this as a map used as a key")
                    .help(help)
                    .at(key.span.start));
            };
            if !names.insert(name.clone()) {
                let flaw = Flaw::new(format!("the key {} is written twice", quoted(name)));
                self.flaws.push(flaw.help("remove or rename one of them").at(key.span.start));
            } else if *plain && &**name == "<<" {
                merged = if let Kind::List(maps) = &value.kind {
                    maps
                } else {
                    std::slice::from_ref(value)
                };
            } else {
                entries.push(MapEntry {
                    name: name.clone(),
                    key: key.clone(),
                    value: value.clone(),
                });
            }
        }
        for map in merged {
            let Kind::Map(more) = &map.kind else {
                return Err(Flaw::new("`<<` merges only maps")
                    .help("write `<<: *name`")
                    .at(map.span.start));
            };
            entries.extend(more.iter().filter(|entry| names.insert(entry.name.clone())).cloned());
        }
        Ok(entries)
    }
}

fn is_text_tag(tag: &Tag) -> bool {
    tag.is_yaml_core_schema_tag("str")
}
