//! A module for each page, or for a list and the page of its items.

mod broker;
pub mod catalog;
mod changes;
pub mod connectors;
pub mod contract;
pub mod device;
pub mod devices;
pub mod entities;
pub mod files;
pub mod forecast;
pub mod incidents;
pub mod lineage;
pub mod new_stream;
pub mod overview;
pub mod partners;
mod period;
pub mod pipelines;
pub mod quarantine;
pub mod saved;
mod series;
pub mod sql;
pub mod stream;
pub mod templates;
pub mod trace;

use std::sync::Arc;

use weir_core::{Error, ErrorKind, Result, text};

use super::frame::Reply;
use super::visit::Visit;

pub async fn not_found(visit: Arc<Visit>) -> Result<Reply> {
    Err(Error::new(ErrorKind::NotFound, format!("there is no page `{}`", text::clipped(visit.page_name()))))
}

fn unknown_action(action: &str) -> Error {
    Error::invalid(format!("this page cannot `{}`", text::clipped(action)))
}

/// A form's outcome, as what to show and what went wrong.
fn split<T>(outcome: Option<Result<T>>) -> (Option<T>, Option<Error>) {
    outcome.map_or((None, None), |outcome| outcome.map_or_else(|error| (None, Some(error)), |it| (Some(it), None)))
}
