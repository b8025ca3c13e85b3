//! The options of `weir serve` that are about the context broker.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use clap::Args;
use serde_json::Value;
use weir_core::{Context, Error, Result};

#[derive(Args)]
pub struct NgsiOptions {
    /// Read the JSON-LD @context at this URL from a file, and never fetch it
    #[arg(long = "context", value_name = "URL=FILE")]
    contexts: Vec<String>,
    /// How many instances of an attribute one answer of the temporal API holds
    #[arg(long, default_value = "10000", value_name = "COUNT")]
    temporal_page: NonZeroUsize,
}

impl NgsiOptions {
    /// Reads the files, so that a mistake shows at start.
    pub fn read(&self) -> Result<weir_ngsi::Options> {
        let contexts = self.contexts.iter().map(|pair| preloaded(pair)).collect::<Result<_>>()?;
        Ok(weir_ngsi::Options { contexts: Arc::new(contexts), temporal_page: self.temporal_page.get() })
    }
}

fn preloaded(pair: &str) -> Result<(String, Value)> {
    let (url, file) = pair.rsplit_once('=').ok_or_else(|| Error::invalid("write --context URL=FILE"))?;
    let url = url::Url::parse(url).or_invalid(format_args!("the @context `{url}`"))?;
    let document: Value =
        serde_json::from_str(&crate::project::read_document(Path::new(file))?.text).or_invalid(file)?;
    match document.get("@context") {
        Some(_) => Ok((url.into(), document)),
        None => Err(Error::invalid(format!("{file} has no `@context`"))),
    }
}
