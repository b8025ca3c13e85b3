//! What the operator lets each tenant's connectors reach: secrets, folders and addresses.

mod address;
mod secret;

use std::net::SocketAddr;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

use weir_core::{Context, Error, ErrorKind, Result};

pub use self::address::AddressRule;
pub use self::secret::SecretSource;
pub use self::secret::{Secret, Text, Vault};

/// Written `TENANT=GRANT`, `*=GRANT` for every tenant, or `GRANT` for the tenant `default`.
#[derive(Debug, Clone)]
pub struct ForTenant<T> {
    tenant: String,
    grant: T,
}

impl<T: FromStr<Err: std::fmt::Display>> FromStr for ForTenant<T> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (tenant, grant) = text.split_once('=').unwrap_or(("default", text));
        let grant = grant.parse().map_err(|error: T::Err| Error::invalid(error.to_string()))?;
        Ok(Self { tenant: tenant.to_owned(), grant })
    }
}

#[derive(Debug, Clone, Default)]
pub struct Grants {
    secrets: Vec<ForTenant<(String, secret::Value)>>,
    folders: Vec<ForTenant<PathBuf>>,
    addresses: Vec<ForTenant<AddressRule>>,
    project: PathBuf,
}

impl Grants {
    /// Reads the secrets and finds the folders, so that a mistake shows at start.
    pub fn new(
        secrets: &[ForTenant<SecretSource>],
        folders: &[ForTenant<PathBuf>],
        addresses: &[ForTenant<AddressRule>],
        project: &Path,
    ) -> Result<Self> {
        let read = |it: &ForTenant<SecretSource>| Ok(ForTenant { tenant: it.tenant.clone(), grant: it.grant.read()? });
        let find = |it: &ForTenant<PathBuf>| {
            let found = it.grant.canonicalize().or_invalid(format_args!("the granted folder {}", it.grant.display()));
            Ok(ForTenant { tenant: it.tenant.clone(), grant: found? })
        };
        Ok(Self {
            secrets: secrets.iter().map(read).collect::<Result<_>>()?,
            folders: folders.iter().map(find).collect::<Result<_>>()?,
            addresses: addresses.to_vec(),
            project: std::path::absolute(project).context("finding the project")?,
        })
    }

    /// A trusted connector is the operator's own, and needs no grant of a folder or an address.
    pub fn permit(&self, tenant: &str, is_trusted: bool) -> Permit {
        fn of<T: Clone>(tenant: &str, grants: &[ForTenant<T>]) -> Vec<T> {
            grants.iter().filter(|it| it.tenant == tenant || it.tenant == "*").map(|it| it.grant.clone()).collect()
        }
        Permit {
            tenant: tenant.to_owned(),
            secrets: of(tenant, &self.secrets),
            folders: of(tenant, &self.folders),
            addresses: of(tenant, &self.addresses),
            trusted_in: is_trusted.then(|| self.project.clone()),
        }
    }
}

/// What one connector may reach.
#[derive(Debug, Clone, PartialEq)]
pub struct Permit {
    tenant: String,
    secrets: Vec<(String, secret::Value)>,
    folders: Vec<PathBuf>,
    addresses: Vec<AddressRule>,
    /// The project's folder, if the connector is trusted.
    trusted_in: Option<PathBuf>,
}

impl Permit {
    pub fn is_trusted(&self) -> bool {
        self.trusted_in.is_some()
    }

    fn not_granted(&self, what: &str, name: &str, placeholder: &str) -> Error {
        let grant = format!("weir serve --grant-{what} {}={placeholder}", self.tenant);
        Error::new(ErrorKind::Forbidden, format!("the {what} `{name}` is not granted to this tenant"))
            .hint(format!("the operator grants it with `{grant}`"))
    }

    fn address_not_granted(&self, host: &str, port: u16) -> Error {
        self.not_granted("address", &format!("{host}:{port}"), "ADDRESS")
    }

    /// Refuses a host that no grant covers, whatever it resolves to.
    pub fn check_host(&self, host: &str, port: u16) -> Result<()> {
        let could_be_granted = |rule: &AddressRule| match address::literal(host) {
            Some(ip) => rule.admits(host, SocketAddr::new(ip, port)),
            None => rule.could_admit(host, port),
        };
        let is_granted = self.is_trusted() || self.addresses.iter().any(could_be_granted);
        is_granted.then_some(()).ok_or_else(|| self.address_not_granted(host, port))
    }

    /// `address` is one that the host has resolved to.
    pub(crate) fn check_address(&self, host: &str, address: SocketAddr) -> Result<()> {
        let is_granted = self.is_trusted() || self.addresses.iter().any(|rule| rule.admits(host, address));
        is_granted.then_some(()).ok_or_else(|| self.address_not_granted(host, address.port()))
    }

    /// The host's granted addresses, of which there is at least one. Connect to these, and never by the name.
    pub async fn resolve(&self, host: &str, port: u16) -> Result<Vec<SocketAddr>> {
        self.check_host(host, port)?;
        let found = tokio::net::lookup_host((host.trim_matches(['[', ']']), port)).await;
        let is_granted = |address: &SocketAddr| self.check_address(host, *address).is_ok();
        let granted: Vec<_> = found.or_invalid(format_args!("cannot find `{host}`"))?.filter(is_granted).collect();
        if granted.is_empty() { Err(self.address_not_granted(host, port)) } else { Ok(granted) }
    }

    /// A relative path starts in the tenant's first granted folder, or else in the project. It need not exist yet.
    pub fn folder(&self, path: &Path) -> Result<PathBuf> {
        let refusal = || self.not_granted("folder", &path.display().to_string(), "DIR");
        let whole = self.folders.first().or(self.trusted_in.as_ref()).ok_or_else(refusal)?.join(path);
        if self.is_trusted() {
            return Ok(whole);
        }
        // A link may lead out of the folder, and so may `..` after a part that is yet to be made.
        let existing = whole.ancestors().find(|it| it.symlink_metadata().is_ok()).and_then(|it| it.canonicalize().ok());
        let is_inside = existing.is_some_and(|real| self.folders.iter().any(|granted| real.starts_with(granted)));
        let goes_up = whole.components().any(|part| part == Component::ParentDir);
        if is_inside && !goes_up { Ok(whole) } else { Err(refusal()) }
    }
}
