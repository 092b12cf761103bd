//! Python objects behind the crate's traits.

use std::io::{self, Read, Write};
use std::sync::Arc;
use std::thread::{self, ThreadId};

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;

use super::errors::data_error;
use super::gil::{try_with_gil, with_python};
use crate::common::error::Result;
use crate::executor::options::{Observer, Skipped};
use crate::source::Source;

/// Polls for Ctrl-C, and passes progress and skipped records to a `tfarrow._report.Watcher`.
pub(super) struct Watcher {
    /// Another library's thread may pull a stream while the thread that holds the GIL waits for it.
    home: ThreadId,
    target: Option<Py<PyAny>>,
}

impl Watcher {
    pub fn new(target: Option<Py<PyAny>>) -> Arc<Self> {
        Arc::new(Self { home: thread::current().id(), target })
    }
}

impl Observer for Watcher {
    fn poll(&self, bytes_read: u64) -> Result<()> {
        if thread::current().id() != self.home {
            return Ok(());
        }
        let poll = |py: Python| {
            py.check_signals()?;
            self.target
                .as_ref()
                .map_or(Ok(()), |target| target.call_method1(py, "poll", (bytes_read,)).map(drop))
        };
        Ok(try_with_gil(poll).unwrap_or(Ok(()))?)
    }

    fn begins(&self, pass: &str) -> Result<()> {
        let Some(target) = self.target.as_ref().filter(|_| thread::current().id() == self.home)
        else {
            return Ok(());
        };
        Ok(Python::attach(|py| target.call_method1(py, "begin", (pass,)).map(drop))?)
    }

    fn warn(&self, message: &str) -> Result<()> {
        let Some(target) = &self.target else { return Ok(()) };
        Ok(Python::attach(|py| target.call_method1(py, "warn", (message,)).map(drop))?)
    }

    fn skipped(&self, skipped: Vec<Skipped>) -> Result<()> {
        let Some(target) = &self.target else { return Ok(()) };
        Ok(Python::attach(|py| {
            skipped.iter().try_for_each(|one| {
                target.call_method1(py, "skip", (data_error(py, &one.error)?, one.bytes)).map(drop)
            })
        })?)
    }
}

/// A remote file.
pub(super) struct PySource {
    /// An object whose `open(offset)` returns one with `read(size)`.
    pub opener: Py<PyAny>,
    pub revision: u64,
}

impl Source for PySource {
    fn open_at(&self, offset: u64, expected: u64) -> io::Result<Box<dyn Read + Send>> {
        let file = with_python(|py| self.opener.call_method1(py, "open", (offset,)))?;
        Ok(Box::new(Download {
            file,
            fetched: None,
            taken: 0,
            next_size: expected.clamp(1, LARGEST_REQUEST),
            beyond: 0,
            // A small range may be one of a hundred files that are open at once.
            largest: if expected < 1 << 20 { 1 << 20 } else { LARGEST_REQUEST },
        }))
    }

    fn revision(&self) -> u64 {
        self.revision
    }

    fn is_remote(&self) -> bool {
        true
    }
}

const LARGEST_REQUEST: u64 = 16 << 20;

/// Serves small reads from the response to one large request.
struct Download {
    file: Py<PyAny>,
    fetched: Option<PyBackedBytes>,
    taken: usize,
    next_size: u64,
    /// Requests past what was expected start small, since the end of one record may be all that is missing.
    beyond: u64,
    largest: u64,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.fetched.as_ref().is_none_or(|fetched| self.taken == fetched.len()) {
            self.fetched = None;
            self.fetched = Some(with_python(|py| {
                Ok(self.file.call_method1(py, "read", (self.next_size,))?.extract(py)?)
            })?);
            self.beyond = (self.beyond * 8).clamp(1 << 20, self.largest);
            (self.taken, self.next_size) = (0, self.beyond);
        }
        let read =
            self.fetched.as_ref().map_or(&[][..], |fetched| &fetched[self.taken..]).read(buffer)?;
        self.taken += read;
        Ok(read)
    }
}

/// An object with a `write(bytes)` that takes everything.
pub(super) struct PyFile(pub Py<PyAny>);

impl Write for PyFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        with_python(|py| {
            self.0.call_method1(py, "write", (PyBytes::new(py, bytes),)).map(|_| bytes.len())
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
