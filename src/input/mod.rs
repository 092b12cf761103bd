//! Where bytes come from: local files, or anything that can be read at an offset.

pub(crate) mod compression;
pub(crate) mod inflate;
mod snappy;
pub(crate) mod sniff;

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::error::{Error, Result};

/// Stored bytes. Several threads may open one source at once, at different offsets.
pub trait Source: Send + Sync {
    /// `expected` is about how many bytes will be read, in small steps. More may be.
    fn open_at(&self, offset: u64, expected: u64) -> io::Result<Box<dyn Read + Send>>;

    /// Whether each read is a round trip, so that many should be under way at once.
    fn is_remote(&self) -> bool {
        false
    }
}

impl Source for PathBuf {
    fn open_at(&self, offset: u64, _: u64) -> io::Result<Box<dyn Read + Send>> {
        let mut file = File::open(self)?;
        if offset > 0 {
            file.seek(SeekFrom::Start(offset))?;
        }
        Ok(Box::new(file))
    }
}

impl Source for bytes::Bytes {
    fn open_at(&self, offset: u64, _: u64) -> io::Result<Box<dyn Read + Send>> {
        let mut cursor = io::Cursor::new(self.clone());
        cursor.set_position(offset);
        Ok(Box::new(cursor))
    }
}

/// One TFRecord file, plain or compressed.
#[derive(Clone)]
pub struct Input {
    /// What errors call it.
    pub name: Arc<str>,
    pub source: Arc<dyn Source>,
    /// As stored. A source that ends sooner is an error, never a shorter file.
    pub size: u64,
    /// The parts to read, in order. `None` is the whole file.
    pub spans: Option<Vec<Span>>,
    /// Checked once the whole file has been read.
    pub expected_records: Option<u64>,
}

/// Consecutive records of a file, by their offsets in its uncompressed bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// Exactly where the first record starts.
    pub start: u64,
    /// Records that start here or later are left out.
    pub end: u64,
    pub first_record: u64,
}

impl Span {
    pub(crate) const WHOLE: Self = Self { start: 0, end: u64::MAX, first_record: 0 };
}

impl Input {
    pub fn new(name: &str, source: impl Source + 'static, size: u64) -> Self {
        Self {
            name: name.into(),
            source: Arc::new(source),
            size,
            spans: None,
            expected_records: None,
        }
    }

    pub fn file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let name = path.to_string_lossy();
        match path.metadata() {
            Ok(metadata) if metadata.is_file() => {
                Ok(Self::new(&name, path.to_owned(), metadata.len()))
            }
            Ok(_) => Err(Error::invalid(format!("{name} is not a regular file"))),
            Err(source) => Err(Error::Io { path: name.into(), source }),
        }
    }

    pub fn memory(name: &str, bytes: impl Into<bytes::Bytes>) -> Self {
        let bytes = bytes.into();
        let size = bytes.len() as u64;
        Self::new(name, bytes, size)
    }
}

/// Marks an error as the source's, so that it is not taken for damage once a decompressor has
/// passed it on.
#[derive(Debug)]
pub(crate) struct SourceFailure(pub io::Error);

impl std::fmt::Display for SourceFailure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for SourceFailure {}

/// Reads a source from an offset to its known size.
pub(crate) struct StoredBytes {
    reader: Box<dyn Read + Send>,
    position: u64,
    size: u64,
    bytes_read: Arc<AtomicU64>,
}

impl StoredBytes {
    pub fn open(
        input: &Input,
        position: u64,
        expected: u64,
        bytes_read: Arc<AtomicU64>,
    ) -> io::Result<Self> {
        let reader = input.source.open_at(position, expected)?;
        Ok(Self { reader, position, size: input.size, bytes_read })
    }
}

impl Read for StoredBytes {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.size.saturating_sub(self.position).min(buffer.len() as u64) as usize;
        if wanted == 0 {
            return Ok(0);
        }
        let failure = loop {
            match self.reader.read(&mut buffer[..wanted]) {
                Ok(0) => {
                    let (position, size) = (self.position, self.size);
                    break io::Error::other(format!(
                        "the file ended at byte {position} of {size}; it may have changed while it was read"
                    ));
                }
                Ok(read) => {
                    self.position += read as u64;
                    self.bytes_read.fetch_add(read as u64, Ordering::Relaxed);
                    return Ok(read);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => break error,
            }
        };
        Err(io::Error::other(SourceFailure(failure)))
    }
}
