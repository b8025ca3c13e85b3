//! The web console. Pages are rendered here, from the engine's use cases, and work without their script.

mod assets;
mod chart;
mod frame;
mod links;
mod pages;
mod rows;
mod shelf;
mod sign_in;
mod site;
mod visit;
mod widgets;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, header};
use axum::response::{Redirect, Response};
use axum::routing::{MethodFilter, MethodRouter, get, on, post};
use axum::{Router, middleware};
use weir_core::Result;
use weir_engine::{Engine, Role};

use self::frame::Reply;
use self::shelf::Shelf;
use self::sign_in::Login;
pub use self::site::Site;
use self::visit::{Upload, Visit};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; frame-ancestors 'none'; base-uri 'none'";
const HOUR: Duration = Duration::from_secs(3600);

pub struct Console {
    engine: Arc<Engine>,
    /// The role of visitors who have not signed in.
    anonymous: Option<Role>,
    /// What their forms carry, in place of a login's own secret.
    anonymous_secret: String,
    logins: Shelf<Login>,
    /// The tokens that sign-in links stand for.
    invitations: Shelf<String>,
    /// The paths of links to saved queries, until each is shown once.
    new_links: Shelf<String>,
    /// Files that wait for their stream to be made, by tenant.
    uploads: parking_lot::Mutex<HashMap<String, Arc<Shelf<Upload>>>>,
}

impl Console {
    pub fn new(engine: Arc<Engine>, anonymous: Option<Role>) -> Self {
        Self {
            engine,
            anonymous,
            anonymous_secret: shelf::secret(),
            logins: Shelf::new(10_000, 12 * HOUR),
            invitations: Shelf::new(1, HOUR),
            new_links: Shelf::new(1000, HOUR),
            uploads: Default::default(),
        }
    }

    fn uploads_of(&self, tenant: &str) -> Arc<Shelf<Upload>> {
        self.uploads.lock().entry(tenant.to_owned()).or_insert_with(|| Arc::new(Shelf::new(4, HOUR))).clone()
    }

    /// A path that signs one browser in with the token, within an hour.
    pub fn invite(&self, token: &str) -> String {
        links::to("sign-in", &[("ticket", &self.invitations.put(token.to_owned()))])
    }

    pub fn router(self) -> Router {
        let routes = [
            ("catalog", page(pages::catalog::search)),
            ("stream", page(pages::stream::stream)),
            ("contract", page(pages::contract::contract)),
            ("quarantine", page(pages::quarantine::quarantine)),
            ("incidents", page(pages::incidents::list)),
            ("incident", page(pages::incidents::incident)),
            ("devices", page(pages::devices::heat_map)),
            ("device", page(pages::device::device)),
            ("partners", page(pages::partners::scorecard)),
            ("partner", page(pages::partners::partner)),
            ("entities", page(pages::entities::list)),
            ("entity", page(pages::entities::entity)),
            ("pipelines", page(pages::pipelines::list)),
            ("pipeline", page(pages::pipelines::pipeline)),
            ("connectors", page(pages::connectors::list)),
            ("templates", page(pages::templates::list)),
            ("template", page(pages::templates::form)),
            ("lineage", page(pages::lineage::graph)),
            ("trace", page(pages::trace::trace)),
            ("forecast", page(pages::forecast::forecast)),
            ("sql", page(pages::sql::sql)),
            ("query", page(pages::saved::query)),
            ("new-stream", page(pages::new_stream::new_stream)),
            ("files", page(pages::files::files)),
            ("sign-in", get(sign_in::show).post(sign_in::submit)),
            ("sign-out", post(sign_in::sign_out)),
            ("assets/{name}", get(assets::asset)),
            ("{*unknown}", page(pages::not_found)),
        ];
        let home = || get(async || Redirect::to(links::HOME));
        let router = Router::new().route("/", home()).route("/console/", home());
        routes
            .into_iter()
            .fold(router, |router, (name, route)| router.route(&links::to(name, &[]), route))
            .route(links::HOME, page(pages::overview::overview))
            .layer(middleware::map_response(guarded))
            .with_state(Arc::new(self))
    }
}

/// Every page goes through here, so none can forget the checks that [`Visit`] makes.
fn page<F>(handler: fn(Arc<Visit>) -> F) -> MethodRouter<Arc<Console>>
where
    F: Future<Output = Result<Reply>> + Send + 'static,
{
    on(MethodFilter::GET.or(MethodFilter::POST), async move |State(console): State<Arc<Console>>, request: Request| {
        let visit = match Visit::admit(console, request).await {
            Ok(visit) => Arc::new(visit),
            Err(refusal) => return *refusal,
        };
        let work = Box::pin(handler(visit.clone()));
        let reply = match visit.action() {
            None => work.await,
            // A change must not stop halfway because its browser went away.
            Some(_) => weir_core::Context::context(tokio::spawn(work).await, "answering").flatten(),
        };
        frame::respond(Some(&visit), reply)
    })
}

async fn guarded(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}
