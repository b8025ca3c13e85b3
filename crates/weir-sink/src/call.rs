//! Single HTTP requests for other parts of Weir, within a permit.

use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use reqwest::RequestBuilder;
use url::Url;
use weir_core::{Context, Result, limits};

use crate::http::{Http, body, unreachable};
use crate::{Failure, Permit};

pub struct Calls(Http);

impl Calls {
    pub fn within(permit: Permit) -> Self {
        Self(Http::within(permit))
    }

    fn request(&self, request: Request<Bytes>, timeout: Duration) -> Result<RequestBuilder> {
        let (head, content) = request.into_parts();
        let url = Url::parse(&head.uri.to_string()).or_invalid("url")?;
        Ok(self.0.request(head.method, &url)?.headers(head.headers).timeout(timeout).body(content))
    }

    /// As a webhook is sent: any answer but a success is a failure.
    pub async fn deliver(&self, request: Request<Bytes>, timeout: Duration) -> Result<StatusCode, Failure> {
        self.0.deliver(self.request(request, timeout)?).await
    }

    /// The answer, whatever its status.
    pub async fn make(&self, request: Request<Bytes>, timeout: Duration) -> Result<Response<Bytes>> {
        let response = self.request(request, timeout)?.send().await.map_err(unreachable)?;
        let mut answer = Response::new(());
        (*answer.status_mut(), *answer.headers_mut()) = (response.status(), response.headers().clone());
        let content = body(response, limits::DOCUMENT_BYTES).await?;
        Ok(answer.map(|()| content.into()))
    }
}
