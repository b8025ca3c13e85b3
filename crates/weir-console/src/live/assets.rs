//! The style sheet, the script and the icon, from the binary.

use std::sync::LazyLock;

use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::{links, shelf};

pub const STYLE: &str = concat!(include_str!("../palette.css"), include_str!("assets/console.css"));
pub const ICON: &str = include_str!("assets/icon.svg");
const ASSETS: [(&str, &str, &str); 3] = [
    ("console.css", "text/css; charset=utf-8", STYLE),
    ("console.js", "text/javascript; charset=utf-8", include_str!("assets/console.js")),
    ("icon.svg", "image/svg+xml", ICON),
];

/// It changes with their content, so a browser may keep them for good.
pub fn link(name: &str) -> String {
    static VERSION: LazyLock<String> = LazyLock::new(|| {
        let hash = shelf::fingerprint(&ASSETS.map(|(.., content)| content).concat());
        hash[..6].iter().map(|byte| format!("{byte:02x}")).collect()
    });
    links::to(&format!("assets/{name}"), &[("v", &VERSION)])
}

pub async fn asset(Path(name): Path<String>) -> Response {
    let Some((_, media_type, content)) = ASSETS.into_iter().find(|(own, ..)| *own == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    ([(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, "max-age=31536000, immutable")], content)
        .into_response()
}
