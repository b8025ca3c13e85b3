//! Entries of a few words, in the order in which they came. Past a limit, the oldest move to a temporary file.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

const PAGE_ENTRIES: usize = 1 << 13;

/// Two words that say whose the entry is, then its value.
pub(super) type Entry<const WORDS: usize> = ([u64; 2], [u64; WORDS]);

#[derive(Debug)]
pub(super) struct Arena<const WORDS: usize> {
    /// Entries from `spilled` on. All pages but the last are full.
    pages: VecDeque<Vec<Entry<WORDS>>>,
    most_pages: usize,
    len: usize,
    spilled: usize,
    file: Option<File>,
    /// Kept for the owner to ask about once a batch, which spares each look-up a `Result`.
    pub failure: OnceLock<io::Error>,
}

impl<const WORDS: usize> Arena<WORDS> {
    const ENTRY_BYTES: usize = 8 * (2 + WORDS);

    pub fn new(most_bytes: usize) -> Self {
        let most_pages = (most_bytes / (PAGE_ENTRIES * Self::ENTRY_BYTES)).max(1);
        Self { pages: VecDeque::new(), most_pages, len: 0, spilled: 0, file: None, failure: OnceLock::new() }
    }

    #[inline]
    pub fn push(&mut self, entry: Entry<WORDS>) -> u32 {
        match self.pages.back_mut().filter(|page| page.len() < PAGE_ENTRIES) {
            Some(page) => page.push(entry),
            None => self.start_page(entry),
        }
        self.len += 1;
        (self.len - 1) as u32
    }

    #[cold]
    fn start_page(&mut self, entry: Entry<WORDS>) {
        if self.len + PAGE_ENTRIES >= u32::MAX as usize {
            self.note(Err(io::Error::other("there are more than four billion keys")));
        }
        // The first page grows as it fills: most streams have few keys in memory.
        let mut page = Vec::with_capacity(if self.pages.is_empty() { 1 } else { PAGE_ENTRIES });
        if self.pages.len() >= self.most_pages
            && let Some(oldest) = self.pages.pop_front()
        {
            self.write(self.spilled, &oldest);
            self.spilled += oldest.len();
            page = oldest;
            page.clear();
        }
        page.push(entry);
        self.pages.push_back(page);
    }

    /// Only for an arena with no limit.
    pub fn pop(&mut self) {
        self.len -= usize::from(self.pages.back_mut().and_then(Vec::pop).is_some());
        self.pages.pop_back_if(|page| page.is_empty());
    }

    #[inline]
    pub fn get(&self, index: u32) -> Entry<WORDS> {
        match (index as usize).checked_sub(self.spilled) {
            Some(at) => self.pages[at / PAGE_ENTRIES][at % PAGE_ENTRIES],
            None => self.read(index as usize),
        }
    }

    pub fn set(&mut self, index: u32, entry: Entry<WORDS>) {
        match (index as usize).checked_sub(self.spilled) {
            Some(at) => self.pages[at / PAGE_ENTRIES][at % PAGE_ENTRIES] = entry,
            None => self.write(index as usize, &[entry]),
        }
    }

    #[cold]
    fn read(&self, index: usize) -> Entry<WORDS> {
        let mut bytes = ([[0; 8]; 2], [[0; 8]; WORDS]);
        let mut whole = vec![0; Self::ENTRY_BYTES];
        self.note(self.file.iter().try_for_each(|it| it.read_exact_at(&mut whole, (index * Self::ENTRY_BYTES) as u64)));
        bytes.0.iter_mut().chain(&mut bytes.1).zip(whole.as_chunks().0).for_each(|(word, read)| *word = *read);
        (bytes.0.map(u64::from_ne_bytes), bytes.1.map(u64::from_ne_bytes))
    }

    fn write(&mut self, index: usize, entries: &[Entry<WORDS>]) {
        let mut bytes = Vec::with_capacity(entries.len() * Self::ENTRY_BYTES);
        for (owner, value) in entries {
            bytes.extend_from_slice(owner.map(u64::to_ne_bytes).as_flattened());
            bytes.extend_from_slice(value.map(u64::to_ne_bytes).as_flattened());
        }
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok);
        let written =
            file.and_then(|file| self.file.insert(file).write_all_at(&bytes, (index * Self::ENTRY_BYTES) as u64));
        self.note(written);
    }

    fn note(&self, outcome: io::Result<()>) {
        outcome.unwrap_or_else(|error| _ = self.failure.set(error));
    }
}
