//! The files that would declare the tenant as it is now, to put in the project.

use std::sync::Arc;

use maud::html;
use weir_core::{Error, ErrorKind, Result, text};
use weir_engine::{Resource, kind_in};

use crate::live::frame::{Page, Reply};
use crate::live::links;
use crate::live::visit::Visit;
use crate::live::widgets::*;

pub async fn files(visit: Arc<Visit>) -> Result<Reply> {
    let files = visit.session.files()?;
    if let Some(name) = visit.given("name") {
        // Files that were applied from different folders can have one name.
        let place = visit.text("place").parse().unwrap_or(0);
        let file = files.into_iter().filter(|it| it.name == name).nth(place);
        let file =
            file.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("there is no file `{}`", text::clipped(name))))?;
        return Reply::download(name.rsplit('/').next().unwrap_or(name), "application/yaml", file.text.into());
    }
    let row = |(place, file): (usize, &Resource)| {
        html! {
            td { code { (file.name) } }
            td { (kind_in(&file.text).unwrap_or("DataContract")) }
            td.number { a href=(links::to("files", &[("name", &file.name), ("place", &place.to_string())])) { "Download" } }
        }
    };
    let rows = files.chunk_by(|a, b| a.name == b.name).flat_map(|alike| alike.iter().enumerate()).map(row);
    Page::new("Files", html! { div.card { (table(head("File|Kind|"), rows, "Nothing has been declared yet.")) } })
        .with_lede(plain("What this server runs, as the files of a project. Download those made or amended here, and keep them in git."))
        .reply()
}
