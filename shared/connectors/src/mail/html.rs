//! Gives the text of an HTML mail: a line for each block or row, a tab between cells, and each
//! link's address after its words.
//!
//! It reads tokens and builds no tree, so that no depth of nesting can overflow the stack.

use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Gap {
    #[default]
    None,
    Space,
    Line,
    Paragraph,
}

fn gap_around(tag: &str) -> Gap {
    match tag {
        "p" | "h1" | "h2" | "h3" | "h4" | "h5" | "h6" | "blockquote" | "pre" | "hr" => {
            Gap::Paragraph
        }
        "address" | "article" | "aside" | "caption" | "center" | "dd" | "details" | "div"
        | "dl" | "dt" | "fieldset" | "figcaption" | "figure" | "footer" | "form" | "header"
        | "legend" | "li" | "main" | "nav" | "ol" | "option" | "section" | "summary" | "table"
        | "tr" | "ul" => Gap::Line,
        "button" | "label" | "td" | "th" => Gap::Space,
        _ => Gap::None,
    }
}

#[derive(Default)]
struct Writer {
    text: String,
    /// What goes before the next word. Tabs, which stand for cells, come instead of a gap.
    gap: Gap,
    tabs: usize,
    /// The current row has had a cell.
    is_in_row: bool,
    /// The next word is the first of its row, so its line breaks even after empty cells.
    starts_row: bool,
    /// The open element holds code or a title, and no text for the reader.
    is_hidden: bool,
    is_preformatted: bool,
    /// The open link's address, and where its words start.
    link: Option<(String, usize)>,
}

pub(crate) fn to_text(html: &str) -> String {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let mut writer = Writer::default();
    for Ok(token) in Tokenizer::new_with_emitter(html, emitter) {
        match token {
            Token::StartTag(tag) => writer.open(&tag),
            Token::EndTag(tag) => writer.close(&String::from_utf8_lossy(&tag.name)),
            Token::String(text) if !writer.is_hidden => {
                writer.words(&String::from_utf8_lossy(&text.value));
            }
            _ => {}
        }
    }
    writer.end_link();
    writer.text
}

impl Writer {
    fn open(&mut self, tag: &StartTag<()>) {
        let attribute = |name: &str| {
            let value = tag.attributes.get(name.as_bytes())?;
            Some(String::from_utf8_lossy(&value.value).trim().to_owned())
        };
        let name = String::from_utf8_lossy(&tag.name);
        self.part(gap_around(&name));
        match &*name {
            "style" | "script" | "title" | "noscript" | "iframe" => self.is_hidden = true,
            "pre" => self.is_preformatted = true,
            "br" if self.gap >= Gap::Line => self.gap = Gap::Paragraph,
            "br" => self.gap = Gap::Line,
            "tr" | "table" => self.end_row(),
            "td" | "th" => self.tabs += usize::from(std::mem::replace(&mut self.is_in_row, true)),
            // Shops raise the cents of a price, and 19 with 99 is not 1999.
            "sup" if self.text.ends_with(|c: char| c.is_ascii_digit()) => self.write("^"),
            "img" => {
                if let Some(words) = attribute("alt").filter(|words| !words.is_empty()) {
                    self.words(&format!(" {words} "));
                }
            }
            "a" => {
                self.end_link();
                let address = attribute("href").filter(|to| !to.is_empty() && !to.starts_with('#'));
                self.link = address.map(|address| (address, self.text.len()));
            }
            _ => {}
        }
    }

    fn close(&mut self, name: &str) {
        self.is_hidden = false;
        match name {
            "a" => self.end_link(),
            "pre" => self.is_preformatted = false,
            "tr" | "table" => self.end_row(),
            _ => {}
        }
        self.part(gap_around(name));
    }

    fn end_row(&mut self) {
        (self.is_in_row, self.starts_row, self.tabs) = (false, true, 0);
    }

    fn end_link(&mut self) {
        let Some((address, start)) = self.link.take() else { return };
        let words = self.text[start..].trim();
        if words != address && Some(words) != address.strip_prefix("mailto:") {
            self.part(Gap::Space);
            self.write(&format!("<{address}>"));
        }
    }

    fn part(&mut self, gap: Gap) {
        self.gap = self.gap.max(gap);
    }

    fn words(&mut self, text: &str) {
        if self.is_preformatted {
            return self.write(text);
        }
        // Newsletters pad their preview line with characters of no width.
        let is_padding =
            |c| matches!(c, '\u{34f}' | '\u{ad}' | '\u{200b}'..='\u{200d}' | '\u{feff}');
        for (index, word) in text.split(char::is_whitespace).enumerate() {
            if index > 0 {
                self.part(Gap::Space);
            }
            if !word.chars().all(is_padding) {
                self.write(word);
            }
        }
    }

    fn write(&mut self, word: &str) {
        let (gap, tabs) = (std::mem::take(&mut self.gap), std::mem::take(&mut self.tabs));
        let starts_row = std::mem::take(&mut self.starts_row);
        if !self.text.is_empty() {
            self.text += match gap {
                _ if tabs > 0 && !starts_row => "",
                Gap::None => "",
                Gap::Space => " ",
                Gap::Line => "\n",
                Gap::Paragraph => "\n\n",
            };
            self.text.extend(std::iter::repeat_n('\t', tabs));
        }
        self.text += word;
    }
}
