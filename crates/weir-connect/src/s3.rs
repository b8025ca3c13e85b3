//! Objects and Delta tables in S3, or in a store that speaks its protocol.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use glob::{MatchOptions, Pattern};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig};
use url::Url;
use weir_core::{Context, Error, ErrorKind, Result};
use weir_store::table::Archive;

use crate::{COPYING, LocalCopy, block_on, delta, is_bookkeeping, promptly};

const DOWNLOADS_AT_ONCE: usize = 8;
const WILDCARDS: [char; 3] = ['*', '?', '['];
/// The Delta kernel asks for parts of files, so each of its requests can be given an end.
const DELTA_REQUEST_TIME: Duration = Duration::from_secs(600);

/// What is unset comes from the `AWS_*` variables.
#[derive(Debug, Clone, Default)]
pub struct Service {
    pub endpoint: Option<String>,
    pub region: Option<String>,
}

/// Copies what `s3://bucket/key` stands for: an object, a Delta table, a folder's objects, or a glob's matches.
pub fn fetch(address: &str, service: &Service) -> Result<Vec<LocalCopy>> {
    let (bucket, key) = bucket_and_key(address)?;
    fetch_from(bucket, key, service).map_err(|error| error.within(address))
}

/// `s3://bucket/prefix` as the place for a server's old table files. Nothing is asked of it yet.
pub fn archive(address: &str) -> Result<Arc<Archive>> {
    let (bucket, prefix) = bucket_and_key(address.strip_prefix("s3://").map_or("", |_| address))?;
    // The address stands in Delta logs, whose readers differ in how they unescape one.
    if !prefix.chars().all(|c| c.is_ascii_alphanumeric() || "._-/".contains(c)) {
        return Err(Error::invalid("an archive's prefix can have only ASCII letters, digits, `.`, `_`, `-` and `/`"));
    }
    let prefix = path_of(prefix)?;
    let address = format!("s3://{bucket}/{prefix}").trim_end_matches('/').to_owned();
    let store = Service::default().bucket(bucket, ClientOptions::new().with_timeout_disabled())?;
    Ok(Archive::new(address, Arc::new(PrefixStore::new(store, prefix)), refusal))
}

fn bucket_and_key(address: &str) -> Result<(&str, &str)> {
    let place = address.split_once("://").map_or(address, |(_, place)| place);
    let (bucket, key) = place.split_once('/').unwrap_or((place, ""));
    if bucket.is_empty() || !bucket.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
        return Err(Error::invalid("an S3 address is s3://bucket/key")
            .hint("credentials go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"));
    }
    Ok((bucket, key.trim_end_matches('/')))
}

fn fetch_from(bucket: &str, key: &str, service: &Service) -> Result<Vec<LocalCopy>> {
    let name = |key: &str| format!("s3://{bucket}/{key}");
    let store = service.bucket(bucket, ClientOptions::new().with_timeout_disabled())?;
    let objects = block_on(async {
        let Found::Objects(keys) = find(&store, key).await? else { return Ok(None) };
        let downloads = futures::stream::iter(&keys).map(|key| download(&store, key, name(key.as_ref())));
        downloads.buffered(DOWNLOADS_AT_ONCE).try_collect::<Vec<_>>().await.map(Some)
    })?;
    match objects {
        Some(objects) if objects.is_empty() => Err(Error::new(ErrorKind::NotFound, "there is no such object")),
        Some(objects) => Ok(objects),
        None => {
            let mut root = Url::parse(&name("")).or_invalid("not an address")?;
            _ = root.path_segments_mut().map(|mut path| _ = path.clear().extend(key.split_terminator('/')).push(""));
            let store = service.bucket(bucket, ClientOptions::new().with_timeout(DELTA_REQUEST_TIME))?;
            Ok(vec![delta::copy(&name(key), &root, Arc::new(store))?])
        }
    }
}

enum Found {
    Objects(Vec<Path>),
    DeltaTable,
}

async fn find(store: &AmazonS3, key: &str) -> Result<Found> {
    if let Some(wildcard) = key.find(WILDCARDS) {
        let pattern = Pattern::new(key).or_invalid("not a glob")?;
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let folder = key[..wildcard].rsplit_once('/').map_or("", |(folder, _)| folder);
        let is_match = |found: &str| found == key || pattern.matches_with(found, options);
        return list(store, folder, is_match).await.map(Found::Objects);
    }
    let path = path_of(key)?;
    // Asking for the object first needs no right to list the bucket. An empty one may only mark a folder.
    if !key.is_empty() {
        match promptly(store.head(&path)).await? {
            Ok(object) if object.size > 0 => return Ok(Found::Objects(vec![path])),
            Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
            Err(error) => return Err(refusal(error)),
        }
    }
    let log = path.clone().join(delta::LOG_FOLDER);
    if promptly(store.list(Some(&log)).try_next()).await?.map_err(refusal)?.is_some() {
        return Ok(Found::DeltaTable);
    }
    list(store, key, |found| !is_bookkeeping(found.strip_prefix(key).unwrap_or(found))).await.map(Found::Objects)
}

fn path_of(key: &str) -> Result<Path> {
    Path::parse(key).or_invalid("not an object's key")
}

/// In order of key. Empty objects are left out, since folders are marked with them.
async fn list(store: &AmazonS3, folder: &str, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<Path>> {
    let (mut listing, mut keys) = (store.list(Some(&path_of(folder)?)), Vec::new());
    while let Some(object) = promptly(listing.try_next()).await?.map_err(refusal)? {
        if object.size > 0 && is_wanted(object.location.as_ref()) {
            keys.push(object.location);
        }
    }
    keys.sort();
    Ok(keys)
}

async fn download(store: &AmazonS3, key: &Path, name: String) -> Result<LocalCopy> {
    let (mut file, copy) = LocalCopy::create(name, None)?;
    let mut parts = promptly(store.get(key)).await?.map_err(refusal)?.into_stream();
    while let Some(part) = promptly(parts.try_next()).await?.map_err(refusal)? {
        file.write_all(&part).context(COPYING)?;
    }
    Ok(copy)
}

fn refusal(error: object_store::Error) -> Error {
    // The body of a refusal can repeat the signed request, session token included.
    let whole = Error::from_cause(ErrorKind::Invalid, &error).message;
    let code = whole.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<')).map(|(code, _)| code);
    let is_denied = whole.contains("403 Forbidden") || whole.contains("401 Unauthorized");
    match (is_denied, code) {
        (false, None) => Error::invalid(whole).hint("check AWS_ENDPOINT_URL and AWS_REGION"),
        (false, Some(code)) => Error::invalid(format!("the server answered {code}")),
        (true, _) => Error::invalid(format!("access is denied ({})", code.unwrap_or("AccessDenied"))).hint(
            match variable(&["AWS_ACCESS_KEY_ID"]) {
                Some(_) => "check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and the rights that they have",
                None => "the request was unsigned: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
            },
        ),
    }
}

fn variable(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
}

/// The signer panics on what cannot stand in a header.
fn credential(name: &str) -> Result<Option<String>> {
    match variable(&[name]) {
        Some(value) if value.contains(char::is_control) => {
            Err(Error::invalid(format!("{name} has a line break or another control character")))
        }
        value => Ok(value),
    }
}

impl Service {
    fn bucket(&self, name: &str, client: ClientOptions) -> Result<AmazonS3> {
        let (key, secret) = (credential("AWS_ACCESS_KEY_ID")?, credential("AWS_SECRET_ACCESS_KEY")?);
        if key.is_some() != secret.is_some() {
            return Err(Error::invalid("only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set"));
        }
        let region = self.region.clone().or_else(|| variable(&["AWS_REGION", "AWS_DEFAULT_REGION"]));
        let region = region.unwrap_or_else(|| "us-east-1".to_owned());
        if !region.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
            return Err(Error::invalid(format!("`{region}` is not a region")));
        }
        // Keys are set even when they are empty: with none, the library would ask the instance metadata address.
        let mut builder = AmazonS3Builder::new()
            .with_skip_signature(key.is_none())
            .with_access_key_id(key.unwrap_or_default())
            .with_secret_access_key(secret.unwrap_or_default())
            .with_bucket_name(name)
            .with_region(region)
            .with_retry(RetryConfig { max_retries: 4, ..RetryConfig::default() })
            .with_client_options(client.with_allow_http(true));
        if let Some(token) = credential("AWS_SESSION_TOKEN")? {
            builder = builder.with_token(token);
        }
        let endpoint = self.endpoint.clone();
        if let Some(endpoint) =
            endpoint.or_else(|| variable(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]))
        {
            let is_plain = |url: &Url| matches!(url.scheme(), "http" | "https") && !url.authority().contains('@');
            let url = Url::parse(&endpoint).ok().filter(is_plain);
            builder = builder.with_endpoint(url.ok_or_else(|| {
                Error::invalid("the endpoint must be http://HOST or https://HOST, with no user or password")
            })?);
        }
        builder.build().or_invalid("cannot connect")
    }
}
