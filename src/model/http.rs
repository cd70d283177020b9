//! One HTTP exchange with the model's server.

use std::time::Duration;

use anyhow::Context;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{RequestBuilder, Response};
use serde_json::Value;
use url::{Host, Url};

use super::error::FailedTry;
use super::pricing::Bill;
use super::stream::ReplyStream;
use super::wire::{WireFormat, bearer, chat_bill};
use super::{Completion, ModelError};
use crate::config::{ModelSettings, Scrubber, Secret};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_DOCUMENT_BYTES: usize = 8 << 20;

/// What came back, and the bill if there was one: a failed exchange can have one too.
pub(super) type Exchange<T> = (Result<T, FailedTry>, Option<Bill>);

pub(super) struct Endpoint {
    client: reqwest::Client,
    wire: &'static dyn WireFormat,
    base: Url,
    url_variable: &'static str,
    key: Option<Secret>,
    scrubber: Scrubber,
}

impl Endpoint {
    pub fn new(settings: &ModelSettings, wire: &'static dyn WireFormat) -> anyhow::Result<Self> {
        let (base, url_variable) = (settings.base_url.clone(), settings.url_variable);
        // This fails only when a provider is installed already.
        #[expect(deprecated, reason = "ring builds everywhere, though it is not post-quantum")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("agora/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT);
        if is_loopback(&base) {
            builder = builder.no_proxy();
        }
        if base.scheme() == "http" {
            // A local server must work on a machine that has no root certificates.
            builder = builder.tls_certs_only([]);
        }
        let client = builder.build().context("cannot set up HTTPS")?;
        let key = settings.api_key.clone();
        let scrubber = Scrubber::new("[key]").with(key.as_ref().map_or("", Secret::expose));
        Ok(Self { client, wire, base, url_variable, scrubber, key })
    }

    /// Whether the server looks like the user's own, which bills nobody.
    pub fn is_self_hosted(&self) -> bool {
        self.key.is_none() || is_loopback(&self.base)
    }

    pub async fn get(&self, page: &str) -> Result<Value, FailedTry> {
        let request = self.client.get(self.url(page)).timeout(LOOKUP_TIMEOUT);
        self.document(self.send(self.wire.add_headers(request, self.key.as_ref())).await?).await
    }

    pub async fn embed(&self, body: String, timeout: Duration) -> Exchange<Value> {
        let request = self.post(self.wire.embeddings_page(), body, timeout);
        let response = self.send(bearer(request, self.key.as_ref()));
        let document = async { self.document(response.await?).await }.await;
        let bill = document.as_ref().ok().and_then(|document| chat_bill(&document["usage"]));
        let checked = document.and_then(|document| match &document["error"] {
            Value::Null => Ok(document),
            error => Err(FailedTry::reported(None, error, None)),
        });
        (checked, bill)
    }

    pub async fn chat(&self, model: &str, body: String, timeout: Duration) -> Exchange<Completion> {
        let mut stream = ReplyStream::new(self.wire, self.scrubber.clone());
        let completion = async {
            let request = self.post(&self.wire.chat_page(model), body, timeout);
            let mut response = self.send(self.wire.add_headers(request, self.key.as_ref())).await?;
            while !stream.done
                && let Some(bytes) =
                    response.chunk().await.map_err(|error| self.transport_failure(error))?
            {
                stream.feed(&bytes)?;
            }
            stream.finish()
        };
        (completion.await, stream.bill())
    }

    /// The base URL keeps its own query, such as Azure's `api-version`.
    fn url(&self, page: &str) -> Url {
        let (path, query) = page.split_once('?').unwrap_or((page, ""));
        let mut url = self.base.clone();
        url.set_path(&format!("{}/{path}", self.base.path().trim_end_matches('/')));
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(url::form_urlencoded::parse(query.as_bytes()));
        }
        url
    }

    fn post(&self, page: &str, body: String, timeout: Duration) -> RequestBuilder {
        let request = self.client.post(self.url(page));
        request.header(CONTENT_TYPE, "application/json").body(body).timeout(timeout)
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, FailedTry> {
        let response = request.send().await.map_err(|error| self.transport_failure(error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let retry_after = response.headers().get(RETRY_AFTER);
        let retry_after = retry_after.and_then(|value| read_retry_after(value.to_str().ok()?));
        let bytes = self.bytes(response).await.unwrap_or_default();
        let mut body = serde_json::from_slice(&bytes)
            .unwrap_or_else(|_| Value::from(String::from_utf8_lossy(&bytes)));
        self.scrubber.json(&mut body);
        // Gemini's compatible API puts its error in a list.
        let body = body.get(0).unwrap_or(&body);
        let error = body.get("error").unwrap_or(body);
        Err(FailedTry::reported(Some(status.as_u16()), error, retry_after))
    }

    async fn document(&self, response: Response) -> Result<Value, FailedTry> {
        let mut document = serde_json::from_slice(&self.bytes(response).await?)
            .map_err(|error| FailedTry::unusable(format!("the reply is not JSON: {error}")))?;
        self.scrubber.json(&mut document);
        Ok(document)
    }

    async fn bytes(&self, mut response: Response) -> Result<Vec<u8>, FailedTry> {
        let mut bytes = Vec::new();
        while let Some(chunk) =
            response.chunk().await.map_err(|error| self.transport_failure(error))?
        {
            bytes.extend_from_slice(&chunk);
            if bytes.len() > MAX_DOCUMENT_BYTES {
                return Err(FailedTry::unusable("the reply is too large"));
            }
        }
        Ok(bytes)
    }

    fn transport_failure(&self, error: reqwest::Error) -> FailedTry {
        let server = self.base.origin().ascii_serialization();
        let (unsent, timed_out) = (error.is_connect() || error.is_builder(), error.is_timeout());
        let cause = anyhow::Error::from(error.without_url()).root_cause().to_string();
        let cause = self.scrubber.text(&cause);
        if unsent {
            let message = format!("cannot reach {server} ({cause}). Check {}", self.url_variable);
            FailedTry { retry: true, ..ModelError::Unreachable(message).into() }
        } else if timed_out {
            FailedTry::broken(format!("{server} did not answer within the role's timeout"))
        } else {
            FailedTry::broken(format!("the connection to {server} broke: {cause}"))
        }
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// The header holds seconds or a date.
fn read_retry_after(value: &str) -> Option<Duration> {
    let seconds = value.trim().parse().ok().or_else(|| {
        let date = jiff::fmt::rfc2822::parse(value).ok()?;
        Some(date.timestamp().duration_since(jiff::Timestamp::now()).as_secs_f64().max(0.0))
    })?;
    Duration::try_from_secs_f64(seconds).ok()
}
