//! Cuts a file into documents, so that they parse in parallel, and explains those that do not parse.

use serde::de::DeserializeSeed;

use super::tree::{Node, Reader};
use crate::yaml::{self, Syntax};

const MAX_DOCUMENT_MIB: usize = 32;

pub struct Document<'a> {
    pub text: &'a str,
    first_line: usize,
}

/// Cuts at each `---` that starts a line, as kubectl does.
pub fn split(text: &str) -> Vec<Document<'_>> {
    let (mut documents, mut start, mut first_line, mut offset) = (Vec::new(), 0, 1, 0);
    for (index, line) in text.split_inclusive('\n').enumerate() {
        let marker = line.strip_prefix("---").filter(|rest| rest.chars().next().is_none_or(char::is_whitespace));
        let alone = marker.is_some_and(|rest| rest.trim_start().chars().next().is_none_or(|next| next == '#'));
        if marker.is_some() || line.starts_with("%YAML") {
            documents.push(Document { text: &text[start..offset], first_line });
            (start, first_line) =
                if alone || marker.is_none() { (offset + line.len(), index + 2) } else { (offset, index + 1) };
        }
        offset += line.len();
    }
    documents.push(Document { text: &text[start..], first_line });
    documents
}

impl<'a> Document<'a> {
    /// Where each line ends, for [`Document::line`].
    pub fn line_ends(&self) -> Vec<usize> {
        self.text.match_indices('\n').map(|(offset, _)| offset).collect()
    }

    pub fn line(&self, line_ends: &[usize], offset: usize) -> usize {
        self.first_line + line_ends.partition_point(|end| *end < offset)
    }

    pub fn parse(&self) -> Result<Vec<Node<'a>>, Syntax> {
        if self.text.len() > MAX_DOCUMENT_MIB << 20 {
            return Err(Syntax {
                offset: 0,
                message: format!("this document is larger than {MAX_DOCUMENT_MIB} MiB; split it with ---"),
            });
        }
        let reader = Reader::new(self.text);
        let as_yaml = || yaml::read(self.text, || reader.seed());
        let body = self.text.trim_start().strip_prefix('{').map(str::trim_start);
        // YAML in flow style can start like JSON.
        let parsed = match body.is_some_and(|body| body.starts_with('"')) {
            true => self.json(&reader).or_else(|syntax| as_yaml().map_err(|_| syntax)),
            false => as_yaml(),
        };
        parsed.map_err(|syntax| self.explain(syntax))
    }

    /// Any number of values, one after another.
    fn json(&self, reader: &Reader<'a>) -> Result<Vec<Node<'a>>, Syntax> {
        let (mut nodes, mut json) = (Vec::new(), serde_json::Deserializer::from_str(self.text));
        while json.end().is_err() {
            nodes.push(reader.seed().deserialize(&mut json).map_err(|error| Syntax {
                offset: self.text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum(),
                message: format!("invalid JSON: {}", error.to_string().split(" at line ").next().unwrap_or_default()),
            })?);
        }
        Ok(nodes)
    }

    /// A parser says what it expected. This says what the author probably did.
    pub fn explain(&self, syntax: Syntax) -> Syntax {
        let mut lines = Vec::new();
        for line in self.text.split_inclusive('\n') {
            lines.push((lines.last().map_or(0, |(start, last): &(usize, &str)| start + last.len()), line));
        }
        let failed = lines.partition_point(|(start, _)| *start <= syntax.offset).saturating_sub(1);
        let near = || lines.iter().take(failed + 1).rev().take(2);
        let templated = |line: &str| line.contains("{{") && line.contains("}}") && !line.trim_start().starts_with('#');
        let tabbed = |line: &str| line.trim_start_matches([' ', '-']).starts_with('\t');
        let (offset, message) = if let Some((start, _)) = lines.iter().find(|(_, line)| line.starts_with("```")) {
            (*start, "a Markdown code fence; remove the ``` lines")
        } else if let Some((start, _)) = near().find(|(_, line)| templated(line)) {
            (*start, UNRENDERED)
        } else if let Some((start, _)) = near().find(|(_, line)| tabbed(line) && !syntax.message.contains("JSON")) {
            (*start, "a tab in the indentation; YAML is indented with spaces")
        } else if let Some((start, _)) = near().find(|(_, line)| line.contains('\u{a0}')) {
            (*start, "a no-break space, as copied from a web page; type an ordinary one")
        } else if let Some(offset) = self.text.find('\0') {
            (offset, "a NUL byte; save the file as UTF-8, or as UTF-16 with a byte order mark")
        } else {
            return syntax;
        };
        Syntax { offset, message: message.into() }
    }
}

pub const UNRENDERED: &str = "an unrendered {{ }} template; render it first, as in: helm template . | kquota check -";
