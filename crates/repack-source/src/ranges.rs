//! Reading parts of a remote file, such as the list at the end of a zip.

use std::io::{self, Read, Seek, SeekFrom};

use repack_http::{describe, redact};
use reqwest::{StatusCode, header};
use reqwest_middleware::ClientWithMiddleware;
use tokio::runtime::Handle;

use crate::fetch::{Fetcher, REMOTE_SCHEMES};

const WINDOW_BYTES: u64 = 1 << 20;

/// Its reads block, so they must not run on the runtime's workers.
pub struct RemoteFile {
    client: ClientWithMiddleware,
    runtime: Handle,
    url: String,
    size: u64,
    position: u64,
    window_start: u64,
    window: Vec<u8>,
}

impl Fetcher {
    /// `None` unless the server answers with a range. A download will say what is wrong, if anything is.
    pub async fn open_remote(&self, url: &str) -> Option<RemoteFile> {
        let url = self.mirrored(url);
        if !REMOTE_SCHEMES.iter().any(|scheme| url.starts_with(scheme)) {
            return None;
        }
        // Some servers refuse a range that counts from the end, so the size comes first.
        let request = self.client.get(&url).header(header::RANGE, "bytes=0-0");
        let response = request.send().await.ok()?;
        let range = response.headers().get(header::CONTENT_RANGE)?;
        Some(RemoteFile {
            size: range.to_str().ok()?.rsplit('/').next()?.parse().ok()?,
            client: self.client.clone(),
            runtime: Handle::current(),
            url,
            position: 0,
            window_start: 0,
            window: Vec::new(),
        })
    }
}

impl RemoteFile {
    pub fn size(&self) -> u64 {
        self.size
    }

    async fn fetch(&self, start: u64, end: u64) -> Result<Vec<u8>, String> {
        let range = format!("bytes={start}-{}", end - 1);
        let request = self.client.get(&self.url).header(header::RANGE, range);
        let response = request.send().await.map_err(|error| describe(&error))?;
        // A range of the whole file may be answered as a plain request.
        if response.status() != StatusCode::PARTIAL_CONTENT && end - start != self.size {
            return Err(format!("HTTP {}", response.status()));
        }
        let bytes = response.bytes().await.map_err(|error| describe(&error))?;
        if bytes.len() as u64 != end - start {
            return Err("it sent another range than the one asked for".into());
        }
        Ok(bytes.into())
    }
}

impl Read for RemoteFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position >= self.size {
            return Ok(0);
        }
        let held = self.window_start..self.window_start + self.window.len() as u64;
        if !held.contains(&self.position) {
            let end = self.size.min(self.position.saturating_add(WINDOW_BYTES));
            let start = end.saturating_sub(WINDOW_BYTES);
            let fetched = self.runtime.block_on(self.fetch(start, end));
            self.window = fetched
                .map_err(|cause| io::Error::other(format!("{}: {cause}", redact(&self.url))))?;
            self.window_start = start;
        }
        let length = (&self.window[(self.position - self.window_start) as usize..]).read(buffer)?;
        self.position += length as u64;
        Ok(length)
    }
}

impl Seek for RemoteFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.size.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
