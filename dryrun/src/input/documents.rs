//! Cuts a file into documents, so that they parse in parallel, and explains those that do not
//! parse.

use std::sync::OnceLock;

use super::json;
use super::tree::{Node, Reader, Scalar};
use super::variables::{self, UNRENDERED};
use crate::yaml::{self, Syntax};

const MAX_DOCUMENT_MIB: usize = 32;
const LARGE_DOCUMENT: usize = 1 << 20;

pub(super) struct Document<'a> {
    pub text: &'a str,
    first_line: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Language {
    Yaml,
    Json,
}

/// Cuts at each `---` that starts a line, as kubectl does. Blank documents are left out.
pub(super) fn split(text: &str) -> impl Iterator<Item = Document<'_>> {
    let mut start = 0;
    let mut first_line = 1;
    let lines = lines_of(text).chain([(text.len(), "---")]);
    let cut = move |((offset, line), number): ((usize, &str), usize)| {
        let rest = match line.strip_prefix("---") {
            Some(rest) if rest.is_empty() || rest.starts_with(char::is_whitespace) => {
                rest.trim_start()
            }
            _ if line.starts_with("%YAML") => "",
            _ => return None,
        };
        let document = Document {
            text: &text[start..offset],
            first_line,
        };
        // The next document may begin on the marker's own line.
        let stands_alone = rest.is_empty() || rest.starts_with('#');
        start = if stands_alone {
            offset + line.len()
        } else {
            offset
        };
        first_line = if stands_alone { number + 1 } else { number };
        Some(document)
    };
    let documents = lines.zip(1..).filter_map(cut);
    documents.filter(|document| !document.text.trim_ascii().is_empty())
}

/// Each line with its offset.
fn lines_of(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.split_inclusive('\n').scan(0, |end, line| {
        let offset = *end;
        *end += line.len();
        Some((offset, line))
    })
}

impl<'a> Document<'a> {
    /// The template that Helm says it rendered this from.
    pub(super) fn helm_source(&self) -> Option<&'a str> {
        let source = self.text.trim_start().strip_prefix("# Source: ")?;
        source.lines().next().map(str::trim)
    }

    /// A parsed document takes many times the memory of its text, so large ones take turns.
    pub(super) fn is_large(&self) -> bool {
        self.text.len() > LARGE_DOCUMENT
    }

    /// Its values, with the language that they turned out to be in.
    pub(super) fn parse(&self) -> Result<(Vec<Node<'a>>, Language), Syntax> {
        if self.text.len() > MAX_DOCUMENT_MIB << 20 {
            let message =
                format!("this document is larger than {MAX_DOCUMENT_MIB} MiB; split it with ---");
            return Err(Syntax { offset: 0, message });
        }
        let as_yaml = || self.parse_yaml().map(|nodes| (nodes, Language::Yaml));
        let explained = |language, syntax: Syntax| {
            self.probable_cause(syntax.offset, language)
                .unwrap_or(syntax)
        };

        let body = self.text.trim_start().strip_prefix('{').unwrap_or_default();
        if !body.trim_start().starts_with('"') {
            return as_yaml().map_err(|syntax| explained(Language::Yaml, syntax));
        }
        let reader = Reader::new(self.text);
        match json::read(self.text, || reader.seed()) {
            Ok(nodes) => Ok((nodes, Language::Json)),
            // YAML in flow style can start like JSON.
            Err(syntax) => as_yaml().map_err(|_| explained(Language::Json, syntax)),
        }
    }

    fn parse_yaml(&self) -> Result<Vec<Node<'a>>, Syntax> {
        let reader = Reader::new(self.text);
        let nodes = yaml::read(self.text, || reader.seed())?;
        if !reader.may_differ_from_kubectl() {
            return Ok(nodes);
        }
        let Some(respelled) = yaml::respelled(self.text) else {
            return Ok(nodes);
        };
        // It has the same scalars in the same order, so their positions hold for the text as
        // written.
        let reader = Reader::new(&respelled);
        let nodes = yaml::read(&respelled, || reader.seed())?;
        Ok(nodes.into_iter().map(Node::into_owned).collect())
    }

    /// A parser says what it expected at `offset`. This says what the author probably did.
    pub(super) fn probable_cause(&self, offset: usize, language: Language) -> Option<Syntax> {
        let read = lines_of(self.text).take_while(|(start, _)| *start <= offset);
        let last_two = read.fold([None; 2], |[last, _], line| [Some(line), last]);
        let near = || last_two.iter().flatten();
        let fence = lines_of(self.text).find(|(_, line)| line.starts_with("```"));
        let is_templated = |line: &str| {
            line.contains("{{") && line.contains("}}") && !line.trim_start().starts_with('#')
        };
        // Between braces or brackets, the braces of a variable without quotes break the YAML.
        let has_variable_in_flow = |line: &str| {
            let before = line.split_once(" ${").map(|(before, _)| before);
            before.is_some_and(|before| before.contains(['{', '[']))
        };
        let is_tabbed = |line: &str| {
            language == Language::Yaml && line.trim_start_matches([' ', '-']).starts_with('\t')
        };
        let (offset, message) = if let Some((start, _)) = fence {
            (start, "a Markdown code fence; remove the ``` lines")
        } else if let Some((start, _)) = near().find(|(_, line)| is_templated(line)) {
            (*start, UNRENDERED)
        } else if let Some((start, line)) = near().find(|(_, line)| has_variable_in_flow(line)) {
            (*start, variables::unfilled(line)?)
        } else if let Some((start, _)) = near().find(|(_, line)| is_tabbed(line)) {
            (
                *start,
                "a tab in the indentation; YAML is indented with spaces",
            )
        } else if let Some((start, _)) = near().find(|(_, line)| line.contains('\u{a0}')) {
            (
                *start,
                "a no-break space, as copied from a web page; type an ordinary one",
            )
        } else {
            (
                self.text.find('\0')?,
                "a NUL byte; save the file as UTF-8, or as UTF-16 with a byte order mark",
            )
        };
        Some(Syntax {
            offset,
            message: message.into(),
        })
    }
}

/// Finds the lines of a document's parts. Most documents are asked only about their first scalar,
/// which is cheap.
pub(super) struct Lines<'a> {
    document: &'a Document<'a>,
    language: Language,
    line_ends: Vec<usize>,
    scalar_offsets: OnceLock<Vec<usize>>,
}

impl<'a> Lines<'a> {
    pub(super) fn new(document: &'a Document<'a>, language: Language) -> Self {
        let line_ends = document
            .text
            .match_indices('\n')
            .map(|(offset, _)| offset)
            .collect();
        Self {
            document,
            language,
            line_ends,
            scalar_offsets: OnceLock::new(),
        }
    }

    /// In bytes from the start of the document, which is also where a part without a scalar is
    /// taken to be.
    pub(super) fn offset_of(&self, scalar: Option<Scalar>) -> usize {
        let first = |most| match self.language {
            Language::Yaml => yaml::scalar_offsets(self.document.text, most),
            Language::Json => json::scalar_offsets(self.document.text, most),
        };
        let offset = match scalar {
            None => None,
            Some(Scalar(0)) => first(1).first().copied(),
            Some(Scalar(number)) => self
                .scalar_offsets
                .get_or_init(|| first(usize::MAX))
                .get(number)
                .copied(),
        };
        offset.unwrap_or(0)
    }

    /// In the file, from 1.
    pub(super) fn line_at(&self, offset: usize) -> usize {
        self.document.first_line + self.line_ends.partition_point(|end| *end < offset)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn document(text: &str) -> Document<'_> {
        Document {
            text,
            first_line: 1,
        }
    }

    #[test]
    fn a_field_is_found_on_its_line_whatever_comes_before_it() {
        let cases = [
            ("# comment\n\na: 1\n", "", 3),
            ("a:\nb: ~\nc: []\nd: {e: }\nf: 1\n", "f", 5),
            ("a: &x {b: [1, 2]}\nc: [*x, &y 3, *y]\nd: 1\n", "d", 3),
            ("a: &x\n  b: 1\nc:\n  <<: *x\n  d: 1\n", "c.b", 2),
            ("a: !own [1]\nb: |\n  c: 1\nc: 1\n", "c", 4),
            (
                "a: yes\nü: \"\\u00e9\"\r\nb:\n- c: 010\n- d: 1\n",
                "b[1].d",
                5,
            ),
            (
                "{\"a\": \"\\\"\\\\\",\n\t\"b\": [null, -1.5, {}],\n\"c\": true}",
                "c",
                3,
            ),
            ("{\"a\": 1}\n\n{\"a\": 2}", "a", 3),
        ];
        for (text, field, want) in cases {
            let document = document(text);
            let (nodes, language) = document.parse().ok().unwrap();
            let lines = Lines::new(&document, language);
            assert_eq!(
                lines.line_at(lines.offset_of(nodes.last().unwrap().marks.find(field))),
                want,
                "{text}"
            );
        }
    }

    #[test]
    fn only_a_bare_word_is_read_as_in_yaml_1_1() {
        let text = "é: [yes, 'yes', \"no\", !!str on, &x Off, *x, 010, '010', 1_000, yes sir]\ny: |-\n  no\n";
        let (nodes, _) = document(text).parse().ok().unwrap();
        let words = json!([
            true, "yes", "no", "on", false, false, 8, "010", 1000, "yes sir"
        ]);
        assert_eq!(nodes[0].value, json!({"é": words, "true": "no"}));
    }
}
