//! Reads an object's data from where a contract's `servers` say that it is.

use std::path::Path;

use weir_connect::{delta, is_bookkeeping, postgres, s3};
use weir_contract::variables::{self, Variables};
use weir_contract::{Contract, Object, Server};
use weir_core::{Error, ErrorKind, Result, text};
use weir_format::Format;

use super::matching;
use crate::data::{DataFile, ReadAs};

const PLACEHOLDERS: [&str; 6] = ["${model}", "${object}", "${table}", "{model}", "{object}", "{table}"];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Local,
    S3,
    Postgres,
}

pub fn kind_of(server: &Server) -> Result<Kind> {
    match server.kind.as_str() {
        "local" => Ok(Kind::Local),
        "s3" => Ok(Kind::S3),
        "postgres" | "postgresql" => Ok(Kind::Postgres),
        other => Err(Error::new(ErrorKind::UnsupportedFormat, format!("cannot read a server of type `{other}`"))
            .hint("Weir reads local, s3 and postgres servers; export the data, and name it after the contract")),
    }
}

/// The server of that name, or else the only one.
pub fn choose<'a>(contract: &'a Contract, name: Option<&str>) -> Result<&'a Server> {
    let (file, names) = (&contract.document.name, contract.servers.iter().map(|server| server.name.as_str()));
    match (name, &contract.servers[..]) {
        (_, []) => Err(Error::invalid(format!("{file} has no `servers`")).hint("name the data after the contract")),
        (None, [only]) => Ok(only),
        (None, _) => {
            let names = text::listed(&names.collect::<Vec<_>>(), 50);
            Err(Error::invalid(format!("{file} has several servers: {names}")).hint("choose one with --server"))
        }
        (Some(name), servers) => servers
            .iter()
            .find(|server| server.name == name)
            .ok_or_else(|| Error::invalid(format!("{file} has no server `{name}`")).hint(text::suggest(name, names))),
    }
}

pub struct Reader<'a> {
    contract: &'a Contract,
    server: &'a Server,
    /// The contract's.
    folder: &'a Path,
    read_as: &'a ReadAs,
    /// The files of a path that all objects share, which are fetched once.
    shared: Option<Vec<DataFile>>,
}

impl<'a> Reader<'a> {
    pub fn new(contract: &'a Contract, server: &'a Server, folder: &'a Path, read_as: &'a ReadAs) -> Self {
        Self { contract, server, folder, read_as, shared: None }
    }

    /// Finding nothing is an error, since the contract says that the data is there.
    pub fn files(&mut self, object: &Object) -> Result<Vec<DataFile>> {
        let kind = kind_of(self.server)?;
        let names = object.physical_name.iter().chain([&object.name]);
        if kind == Kind::Postgres {
            return first_found(names, |name| self.table(name));
        }
        let place = self.needed(if kind == Kind::S3 { "location" } else { "path" })?;
        if PLACEHOLDERS.iter().any(|placeholder| place.contains(placeholder)) {
            let filled = |name: &str| PLACEHOLDERS.iter().fold(place.clone(), |place, it| place.replace(it, name));
            return first_found(names, |name: &String| self.files_at(kind, &filled(name)));
        }
        let shared = self.shared.take().map_or_else(|| self.files_at(kind, &place), Ok)?;
        let (objects, mut own) = (self.contract.objects.iter().collect::<Vec<_>>(), Vec::new());
        for file in self.shared.insert(shared) {
            let owner = matching::object_of(&file.name, &objects, objects.len())
                .map_err(|error| error.hint("put {object} in the server's path, or narrow it"))?;
            own.extend((objects[owner].name == object.name).then(|| file.clone()));
        }
        if own.is_empty() {
            return Err(Error::new(ErrorKind::NotFound, format!("no file of {place} is named after it")));
        }
        Ok(own)
    }

    fn table(&self, name: &str) -> Result<Vec<DataFile>> {
        let (host, database) = (self.needed("host")?, self.needed("database")?);
        let (port, schema) = (self.value("port")?, self.value("schema")?);
        self.read_as.copies([postgres::Table::on(&host, port.as_deref(), &database, schema.as_deref(), name)?.fetch()?])
    }

    fn files_at(&self, kind: Kind, place: &str) -> Result<Vec<DataFile>> {
        let format = self.value("format")?.map(|name| name.to_lowercase());
        let is_delta = format.as_deref() == Some("delta");
        let format = match format.filter(|_| !is_delta).map(|name| name.parse()).transpose()? {
            Some(Format::Json) if self.value("delimiter")?.as_deref() == Some("new_line") => Some(Format::JsonLines),
            format => format,
        };
        let encoding = self.read_as.encoding.clone().or(self.value("encoding")?);
        let read_as = ReadAs { encoding, ..self.read_as.clone() };
        let files = match kind {
            Kind::S3 => {
                let service = s3::Service { endpoint: self.value("endpointUrl")?, region: self.value("region")? };
                read_as.copies(s3::fetch(place, &service)?)?
            }
            _ => self.local_files(place.trim_start_matches("file://"), &read_as)?,
        };
        if let Some(stray) = files.iter().find(|file| is_delta && !file.is_table) {
            return Err(Error::invalid(format!("{place} is not a Delta table: it gives the file {}", stray.name)));
        }
        Ok(files.into_iter().map(|file| file.declared_as(self.read_as.input_format.or(format))).collect())
    }

    /// A relative path starts at the contract's folder or, if nothing is there, at the current one.
    fn local_files(&self, path: &str, read_as: &ReadAs) -> Result<Vec<DataFile>> {
        let path = path.trim_start_matches("./");
        let escaped = |path: &Path| glob::Pattern::escape(&path.to_string_lossy());
        first_found([self.folder, Path::new("")], |start| {
            let whole = start.join(path);
            if !whole.is_dir() || delta::is_table(&whole) {
                let pattern = if whole.exists() { whole } else { Path::new(&escaped(start)).join(path) };
                return read_as.files(&pattern.to_string_lossy());
            }
            let mut files = read_as.files(&Path::new(&escaped(&whole)).join("**/*").to_string_lossy())?;
            files.retain(|file| !file.path.strip_prefix(&whole).is_ok_and(|it| is_bookkeeping(&it.to_string_lossy())));
            let none = || Error::new(ErrorKind::NotFound, format!("there is no data in {}", whole.display()));
            Some(files).filter(|files| !files.is_empty()).ok_or_else(none)
        })
    }

    fn value(&self, key: &str) -> Result<Option<String>> {
        let expand = |text: &String| variables::expand(text, &variables::environment, &mut Variables::new());
        let unset = |name| Error::invalid(format!("its `{key}` needs the variable {name}, which is not set"));
        self.server.values.get(key).map(expand).transpose().map_err(unset)
    }

    fn needed(&self, key: &str) -> Result<String> {
        self.value(key)?.ok_or_else(|| Error::invalid(format!("the server has no `{key}`")))
    }
}

/// The files of the first candidate that exists, or else the error of the first.
fn first_found<T>(
    candidates: impl IntoIterator<Item = T>,
    read: impl Fn(T) -> Result<Vec<DataFile>>,
) -> Result<Vec<DataFile>> {
    let mut first_absence = None;
    for candidate in candidates {
        match read(candidate) {
            Err(error) if error.kind == ErrorKind::NotFound => _ = first_absence.get_or_insert(error),
            outcome => return outcome,
        }
    }
    first_absence.map_or(Ok(Vec::new()), Err)
}
