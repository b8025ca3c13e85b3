//! A backup is a tar archive of a data folder with nothing in its log: the catalog, and each stream's manifest and
//! files. It starts with the folder's format and ends with a checksum of all before, names included.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Component, Path};

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use weir_core::{Context, Error, ErrorKind, Result, clock};
use xxhash_rust::xxh3::Xxh3;

use crate::disk::{Disk, LocalDisk};
use crate::folder::{FORMAT, FORMAT_FILE, RESTORING, check_folder_format};
use crate::{CATALOG_FILE, DataFolder, LOG_FOLDER, TABLES_FOLDER};

const CHECKSUM_FILE: &str = "CHECKSUM";
const BLOCK_BYTES: usize = 512;
/// tar keeps a long name in an entry of its own, which its reader takes into memory whole.
const MOST_BYTES_BETWEEN_FILES: u64 = 64 << 10;
const UNREADABLE: &str = "the backup is damaged or cut short";

/// Of each file's name, length and bytes, in order.
#[derive(Default)]
struct Checksum(Xxh3);

impl Checksum {
    fn begin(&mut self, name: &[u8], length: u64) {
        [name, b"\0", &length.to_le_bytes()].iter().for_each(|part| self.0.update(part));
    }

    fn line(&self) -> String {
        format!("xxh3-128 {:032x}\n", self.0.digest128())
    }
}

/// The archive in pieces. `files` has each one's path in the data folder; only one is held at a time.
pub fn pack(files: impl Stream<Item = Result<(String, Bytes)>>) -> impl Stream<Item = Result<Bytes>> {
    let format = stream::iter([Ok((FORMAT_FILE.to_owned(), format!("{FORMAT}\n").into()))]);
    let mut checksum = Checksum::default();
    let entries = format.chain(files).map_ok(Some).chain(stream::iter([Ok(None)])).map(move |file| {
        let (name, bytes) = file?.unwrap_or_else(|| (CHECKSUM_FILE.to_owned(), checksum.line().into()));
        checksum.begin(name.as_bytes(), bytes.len() as u64);
        checksum.0.update(&bytes);
        let padding = vec![0; bytes.len().next_multiple_of(BLOCK_BYTES) - bytes.len()];
        let header = header(&name, bytes.len()).context("writing a backup")?;
        Ok::<_, Error>(stream::iter([header.into(), bytes, padding.into()]).map(Ok))
    });
    entries.try_flatten().chain(stream::iter([Ok(vec![0; 2 * BLOCK_BYTES].into())]))
}

fn header(name: &str, length: usize) -> io::Result<Vec<u8>> {
    let (mut header, mut builder) = (tar::Header::new_gnu(), tar::Builder::new(Vec::new()));
    header.set_size(length as u64);
    header.set_mode(0o600);
    header.set_mtime((clock::now_micros() / clock::MICROS_PER_SECOND) as u64);
    builder.append_data(&mut header, name, io::empty())?;
    Ok(std::mem::take(builder.get_mut()))
}

/// Reads the whole archive, and gives the number of its files.
pub fn verify(archive: impl Read) -> Result<u64> {
    unpack(archive, |_| Ok(None))
}

/// Fills a folder that is empty or not there. If that fails, it is left as it was.
pub fn restore(archive: impl Read, path: &Path) -> Result<u64> {
    let existed = path.exists();
    if existed && fs::read_dir(path).or_invalid(format_args!("cannot use {}", path.display()))?.next().is_some() {
        return Err(Error::new(ErrorKind::Conflict, format!("{} is not empty", path.display()))
            .hint("restore into a new folder, or move this one away"));
    }
    let folder = DataFolder::lock(path)?;
    fill(&folder, archive).inspect_err(|_| {
        // The folder itself stays if it was there, as it may be a mount point.
        for entry in walkdir::WalkDir::new(path).min_depth(existed.into()).contents_first(true).into_iter().flatten() {
            let _ =
                if entry.file_type().is_dir() { fs::remove_dir(entry.path()) } else { fs::remove_file(entry.path()) };
        }
    })
}

fn fill(folder: &DataFolder, archive: impl Read) -> Result<u64> {
    const WRITING: &str = "writing the data folder";
    let disk: &dyn Disk = &LocalDisk;
    folder.mark(RESTORING).context(WRITING)?;
    let files = unpack(archive, |name| {
        let path = folder.path().join(name);
        let parent = path.parent().unwrap_or(&path);
        disk.ensure_dir(parent)?;
        let file = File::create_new(&path)?;
        disk.sync_dir(parent).map(|()| Some(file))
    })?;
    disk.ensure_dir(&folder.path().join(LOG_FOLDER)).and_then(|()| folder.mark(FORMAT)).context(WRITING)?;
    Ok(files)
}

/// `create` gives the file to copy each entry to, if any.
fn unpack(archive: impl Read, mut create: impl FnMut(&Path) -> io::Result<Option<File>>) -> Result<u64> {
    let refused = |why: String| Err(Error::new(ErrorKind::Damaged, why));
    let allowance = std::cell::Cell::new(MOST_BYTES_BETWEEN_FILES);
    let mut archive = tar::Archive::new(Rationed(io::BufReader::new(archive), &allowance));
    let (mut checksum, mut files, mut buffer) = (Checksum::default(), 0, vec![0; 256 << 10]);
    for entry in archive.entries().or_kind(ErrorKind::Damaged, UNREADABLE)? {
        let mut entry = entry.or_kind(ErrorKind::Damaged, UNREADABLE)?;
        allowance.set(entry.size().saturating_add(MOST_BYTES_BETWEEN_FILES));
        let path = entry.path().or_kind(ErrorKind::Damaged, UNREADABLE)?.into_owned();
        let mut short_text = || io::read_to_string((&mut entry).take(100)).or_kind(ErrorKind::Damaged, UNREADABLE);
        if files > 0 && path == Path::new(CHECKSUM_FILE) {
            let is_sound = short_text()? == checksum.line();
            return if is_sound { Ok(files) } else { refused("the backup fails its checksum".to_owned()) };
        }
        if files == 0 {
            if path != Path::new(FORMAT_FILE) {
                return refused("this is not a Weir backup".to_owned());
            }
            let text = short_text()?;
            check_folder_format(&text)?;
            checksum.begin(FORMAT_FILE.as_bytes(), text.len() as u64);
            checksum.0.update(text.as_bytes());
        } else if entry.header().entry_type().is_file() && belongs(&path) {
            let writing = format!("writing {}", path.display());
            let mut file = create(&path).context(&writing)?;
            checksum.begin(&entry.path_bytes(), entry.size());
            while let length @ 1.. = entry.read(&mut buffer).or_kind(ErrorKind::Damaged, UNREADABLE)? {
                checksum.0.update(&buffer[..length]);
                file.iter_mut().try_for_each(|file| file.write_all(&buffer[..length])).context(&writing)?;
            }
            file.iter().try_for_each(File::sync_data).context(&writing)?;
        } else {
            return refused(format!("the backup holds `{}`, which has no place in a data folder", path.display()));
        }
        files += 1;
        allowance.set(MOST_BYTES_BETWEEN_FILES);
    }
    refused(UNREADABLE.to_owned())
}

fn belongs(path: &Path) -> bool {
    let stays_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
    stays_inside && (path == Path::new(CATALOG_FILE) || path.starts_with(TABLES_FOLDER))
}

/// Ends early once it has given as many bytes as the cell allows.
struct Rationed<'a, R>(R, &'a std::cell::Cell<u64>);

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = (&mut self.0).take(self.1.get()).read(buffer)?;
        self.1.set(self.1.get() - length as u64);
        Ok(length)
    }
}
