//! Findings about a contract, each pointing at its line.

use std::fmt;

use miette::{GraphicalReportHandler, GraphicalTheme, LabeledSpan, NamedSource, Severity, SourceCode};
use serde::{Deserialize, Serialize};
use weir_core::{Error, ErrorKind};

/// A resource file as the user wrote it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Document {
    pub name: String,
    pub text: String,
}

/// A range of bytes in a document.
#[derive(Debug, Clone, Copy, Default)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

/// Where something stands is no part of what it means, so models compare equal across edits.
impl PartialEq for Span {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Valid, and worth knowing.
    Note,
    /// Fails `weir lint`, but the meaning is clear enough to go on.
    Invalid,
    /// The contract cannot be used.
    Error,
}

#[derive(Debug, Clone)]
pub struct Diagnostic {
    pub level: Level,
    pub message: String,
    pub hint: Option<String>,
    pub at: Span,
}

impl Diagnostic {
    pub fn new(level: Level, at: Span, message: impl Into<String>) -> Self {
        Self { level, message: message.into(), hint: None, at }
    }

    pub fn error(at: Span, message: impl Into<String>) -> Self {
        Self::new(Level::Error, at, message)
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }
}

impl Document {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), text: text.into() }
    }

    pub fn line_of(&self, at: Span) -> usize {
        self.text.bytes().take(at.start).filter(|byte| *byte == b'\n').count() + 1
    }

    /// `file:line: message (hint)`
    pub fn brief(&self, diagnostic: &Diagnostic) -> String {
        let hint = diagnostic.hint.as_ref().map(|hint| format!(" ({hint})")).unwrap_or_default();
        format!("{}:{}: {}{hint}", self.name, self.line_of(diagnostic.at), diagnostic.message)
    }

    /// The message with the lines around it, readable without colour.
    pub fn render(&self, diagnostic: &Diagnostic) -> String {
        let shown = Shown { diagnostic, source: NamedSource::new(&self.name, self.text.clone()), end: self.text.len() };
        let handler = GraphicalReportHandler::new_themed(GraphicalTheme::unicode_nocolor()).with_wrap_lines(false);
        let mut text = String::new();
        match handler.render_report(&mut text, &shown) {
            Ok(()) => text,
            Err(fmt::Error) => self.brief(diagnostic),
        }
    }

    /// One error that shows the first of the diagnostics that stop the contract from being used.
    pub fn refusal(&self, diagnostics: &[Diagnostic]) -> Error {
        let errors = diagnostics.iter().filter(|diagnostic| diagnostic.level == Level::Error);
        let shown: Vec<_> = errors.take(10).map(|diagnostic| self.render(diagnostic)).collect();
        Error::new(
            ErrorKind::Contract,
            format!("{} is not a usable contract\n{}", self.name, shown.join("").trim_end()),
        )
    }
}

#[derive(Debug)]
struct Shown<'a> {
    diagnostic: &'a Diagnostic,
    source: NamedSource<String>,
    end: usize,
}

impl fmt::Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.diagnostic.message)
    }
}

impl std::error::Error for Shown<'_> {}

impl miette::Diagnostic for Shown<'_> {
    fn severity(&self) -> Option<Severity> {
        Some(if self.diagnostic.level == Level::Note { Severity::Warning } else { Severity::Error })
    }

    fn help(&self) -> Option<Box<dyn fmt::Display + '_>> {
        self.diagnostic.hint.as_ref().map(|hint| Box::new(hint) as _)
    }

    fn source_code(&self) -> Option<&dyn SourceCode> {
        Some(&self.source)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        let Span { start, end } = self.diagnostic.at;
        Some(Box::new(std::iter::once(LabeledSpan::underline(start.min(self.end)..end.min(self.end)))))
    }
}
