//! A guest's stdout and stderr: captured in whole lines, up to a cap.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use async_trait::async_trait;
use bytes::Bytes;
use tokio::io::AsyncWrite;
use wasmtime_wasi::{
    cli::{IsTerminal, StdoutStream},
    p2::{OutputStream, Pollable, StreamResult},
};

use super::reporter::Reporter;

/// How much of each stream becomes events. The rest is dropped, and the guest goes on.
const SHOWN_BYTES: usize = 64 * 1024;
/// How much of the end is kept, to explain a crash.
const TAIL_BYTES: usize = 4 * 1024;

#[derive(Clone, Copy)]
pub(super) enum Channel {
    Stdout,
    Stderr,
}

#[derive(Default)]
pub(super) struct Capture {
    unfinished_line: Vec<u8>,
    tail: Vec<u8>,
    written: usize,
}

pub(super) struct Printed {
    pub(super) bytes: Vec<u8>,
    /// Whether this is the last that is shown.
    pub(super) truncated: bool,
}

impl Capture {
    /// Gives the lines that these bytes complete.
    pub(super) fn write(&mut self, bytes: &[u8]) -> Option<Printed> {
        self.tail.extend_from_slice(last(bytes, TAIL_BYTES));
        if self.tail.len() > 2 * TAIL_BYTES {
            self.tail.drain(..self.tail.len() - TAIL_BYTES);
        }
        let room = SHOWN_BYTES.checked_sub(self.written)?;
        self.written += bytes.len();
        let truncated = bytes.len() > room;
        let end = if truncated { Some(room) } else { bytes.iter().rposition(|byte| *byte == b'\n').map(|at| at + 1) };
        let (lines, rest) = bytes.split_at(end.unwrap_or(0));
        let printed =
            end.map(|_| Printed { bytes: [&std::mem::take(&mut self.unfinished_line), lines].concat(), truncated });
        if !truncated {
            self.unfinished_line.extend_from_slice(rest);
        }
        printed
    }

    pub(super) fn take_unfinished_line(&mut self) -> Option<Printed> {
        let bytes = std::mem::take(&mut self.unfinished_line);
        (!bytes.is_empty()).then_some(Printed { bytes, truncated: false })
    }

    /// Whether the tail is all that was written.
    pub(super) fn is_tail_whole(&self) -> bool {
        self.written <= TAIL_BYTES
    }

    pub(super) fn tail(&self) -> &[u8] {
        last(&self.tail, TAIL_BYTES)
    }
}

fn last(bytes: &[u8], count: usize) -> &[u8] {
    &bytes[bytes.len().saturating_sub(count)..]
}

/// The guest's end of a stream. It never blocks or closes.
#[derive(Clone)]
pub(super) struct Pipe {
    pub(super) channel: Channel,
    pub(super) reporter: Arc<Reporter>,
}

impl IsTerminal for Pipe {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Pipe {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }
}

#[async_trait]
impl Pollable for Pipe {
    async fn ready(&mut self) {}
}

impl OutputStream for Pipe {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.reporter.print(self.channel, &bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(SHOWN_BYTES)
    }
}

impl AsyncWrite for Pipe {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.reporter.print(self.channel, bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
