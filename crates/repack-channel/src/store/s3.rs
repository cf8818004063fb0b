//! A channel in an S3 bucket. There is no lock: every write is conditional.

use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use http::Method;
use opendal::layers::{RetryLayer, TimeoutLayer};
use opendal::options::{ReaderOptions, WriteOptions};
use opendal::{ErrorKind, Metadata, Operator, Writer};
use tempfile::NamedTempFile;
use tokio::runtime::Handle;

use super::interface::{Exclusion, Expect, Listing, LocalFile, Stamp, Store, StoredFile, Transfer};
use crate::error::{Error, Result};
use crate::names::{BOOKKEEPING, file_name, labels};

/// S3 allows 10,000 parts, so a package can have 160 GiB.
const PART_BYTES: usize = 16 << 20;
const SIGNATURE_LIFETIME: Duration = Duration::from_secs(900);

pub(crate) struct Bucket {
    operator: Operator,
    runtime: Handle,
    has_probed_whole: AtomicBool,
    has_probed_multipart: AtomicBool,
}

/// A multipart upload carries its condition on another request, so a store may honour only one kind.
#[derive(Clone, Copy)]
enum WriteKind {
    Whole,
    Multipart,
}

impl From<opendal::Error> for Error {
    fn from(error: opendal::Error) -> Self {
        let mut cause = format!("S3 failed with {}: {}", error.kind(), error.message());
        if let Some(source) = std::error::Error::source(&error) {
            cause = format!("{cause}: {}", repack_http::describe(source));
        }
        Self::unusable(
            cause,
            "check the bucket's name, AWS_ENDPOINT_URL, AWS_REGION and the AWS credentials",
        )
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn stamp(metadata: &Metadata) -> Stamp {
    let etag = metadata.etag().unwrap_or_default();
    etag.trim_matches('"').to_owned()
}

fn found<T>(outcome: opendal::Result<T>) -> Result<Option<T>> {
    match outcome {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// The labels are stored with the object, for a CDN that serves the bucket directly.
fn write_options(key: &str, expect: Expect) -> WriteOptions {
    let mut options = WriteOptions::default();
    match expect {
        Expect::Anything => {}
        Expect::Absent => options.if_not_exists = true,
        Expect::Stamp(stamp) => options.if_match = Some(format!("\"{stamp}\"")),
    }
    if let Some(labels) = labels(key) {
        options.content_type = Some(labels.content_type.into());
        options.cache_control = Some(labels.cache_control.into());
    }
    options
}

impl Bucket {
    /// `place` is `BUCKET/PREFIX`. Needs a multi-threaded tokio runtime.
    pub fn open(place: &str) -> Result<Self> {
        opendal::install_default();
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        let region = variable("AWS_REGION")
            .or(variable("AWS_DEFAULT_REGION"))
            .unwrap_or("us-east-1".into());
        let mut service = opendal::services::S3::default()
            .bucket(bucket)
            .root(&format!("/{prefix}"))
            .region(&region);
        if variable("REPACK_S3_INSTANCE_CREDENTIALS").as_deref() != Some("1") {
            service = service.disable_ec2_metadata();
        }
        let timeouts = TimeoutLayer::new()
            .with_timeout(Duration::from_secs(60))
            .with_io_timeout(Duration::from_secs(180));
        let retries = RetryLayer::new()
            .with_jitter()
            .with_min_delay(Duration::from_millis(200));
        Ok(Self {
            operator: Operator::new(service)?.layer(timeouts).layer(retries),
            runtime: Handle::current(),
            has_probed_whole: AtomicBool::new(false),
            has_probed_multipart: AtomicBool::new(false),
        })
    }

    /// An HTTP URL that allows a HEAD, or else a GET, of `key` without credentials.
    pub async fn presign(&self, method: &Method, key: &str) -> Result<String> {
        let signed = if method == Method::HEAD {
            self.operator.presign_stat(key, SIGNATURE_LIFETIME).await?
        } else {
            self.operator.presign_read(key, SIGNATURE_LIFETIME).await?
        };
        Ok(signed.uri().to_string())
    }

    fn block_on<T>(&self, request: impl Future<Output = T>) -> T {
        tokio::task::block_in_place(|| self.runtime.block_on(request))
    }

    fn stamp_after_write(&self, key: &str, outcome: opendal::Result<Metadata>) -> Result<Stamp> {
        match outcome {
            Ok(metadata) if metadata.etag().is_some() => Ok(stamp(&metadata)),
            Ok(_) => Ok(self.stamp(key)?.unwrap_or_default()),
            Err(error) => match error.kind() {
                ErrorKind::ConditionNotMatch | ErrorKind::Conflict => {
                    Err(Error::Raced(key.to_owned()))
                }
                _ => Err(error.into()),
            },
        }
    }

    /// Some stores accept the conditions and ignore them, which would lose packages silently.
    fn probe(&self, kind: WriteKind) -> Result<()> {
        let has_probed = match kind {
            WriteKind::Whole => &self.has_probed_whole,
            WriteKind::Multipart => &self.has_probed_multipart,
        };
        if has_probed.load(Ordering::Relaxed) {
            return Ok(());
        }
        let random = getrandom::u64().map_err(io::Error::other)?;
        let key = format!("{BOOKKEEPING}/probe-{random:x}");
        let stamp = self.write(&key, b"1", Expect::Absent)?;
        let honours_conditions = match kind {
            WriteKind::Whole => {
                self.refuses(&key, 2, Expect::Absent)?
                    && self.refuses(&key, 2, Expect::Stamp("0"))?
                    && !self.refuses(&key, 2, Expect::Stamp(&stamp))?
            }
            WriteKind::Multipart => self.refuses(&key, 2 * PART_BYTES as u64, Expect::Absent)?,
        };
        self.delete(&key)?;
        if !honours_conditions {
            return Err(Error::unusable(
                "this S3 store ignores conditional writes, so publishers would overwrite each other",
                "use a store that honours If-Match and If-None-Match, also on multipart uploads, or publish to a folder",
            ));
        }
        has_probed.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Whether the store turns down a write of `size` bytes because of its condition.
    fn refuses(&self, key: &str, size: u64, expect: Expect) -> Result<bool> {
        match self.send(key, io::repeat(0).take(size), expect) {
            Ok(_) => Ok(false),
            Err(Error::Raced(_)) => Ok(true),
            Err(error) => Err(error),
        }
    }

    /// Streams `input` to `key`, in parts if it is larger than one.
    fn send(&self, key: &str, input: impl Read, expect: Expect) -> Result<Stamp> {
        let options = WriteOptions {
            chunk: Some(PART_BYTES),
            concurrent: 2,
            ..write_options(key, expect)
        };
        let mut writer = self.block_on(self.operator.writer_options(key, options))?;
        let outcome = self.send_parts(key, input, &mut writer);
        if outcome.is_err() {
            // Parts of a failed upload are stored, and billed, until it is aborted.
            let _ = self.block_on(writer.abort());
        }
        outcome
    }

    fn send_parts(&self, key: &str, mut input: impl Read, writer: &mut Writer) -> Result<Stamp> {
        loop {
            let mut part = Vec::new();
            let mut next = input.by_ref().take(PART_BYTES as u64);
            if next.read_to_end(&mut part)? == 0 {
                return self.stamp_after_write(key, self.block_on(writer.close()));
            }
            self.block_on(writer.write(part))?;
        }
    }

    async fn download(&self, key: &str, to: &mut impl Write) -> Result<()> {
        let reader = self.operator.reader(key).await?;
        let mut chunks = reader.into_bytes_stream(..).await?;
        while let Some(chunk) = chunks.try_next().await? {
            to.write_all(&chunk)?;
        }
        Ok(())
    }
}

#[async_trait::async_trait]
impl Store for Bucket {
    fn begin(&self) -> Result<Exclusion> {
        self.probe(WriteKind::Whole)?;
        Ok(Exclusion::ConditionalWrites)
    }

    fn list(&self, folder: &str) -> Result<Listing> {
        let path = format!("{folder}/");
        let mut listing = Listing::default();
        for entry in self.block_on(self.operator.list(&path))? {
            if entry.path() == path {
                continue;
            }
            if let Some(name) = entry.name().strip_suffix('/') {
                listing.folders.push(name.to_owned());
            } else {
                let name = entry.name().to_owned();
                listing.files.insert(name, stamp(entry.metadata()));
            }
        }
        Ok(listing)
    }

    fn stamp(&self, key: &str) -> Result<Option<Stamp>> {
        let metadata = found(self.block_on(self.operator.stat(key)))?;
        Ok(metadata.as_ref().map(stamp))
    }

    fn read(&self, key: &str) -> Result<Option<Vec<u8>>> {
        let bytes = found(self.block_on(self.operator.read(key)))?;
        Ok(bytes.map(|bytes| bytes.to_vec()))
    }

    fn local(&self, key: &str) -> Result<LocalFile> {
        let mut copy = self.incoming(file_name(key))?;
        self.block_on(self.download(key, &mut copy))?;
        Ok(LocalFile::Downloaded(copy))
    }

    fn write(&self, key: &str, bytes: &[u8], expect: Expect) -> Result<Stamp> {
        let options = write_options(key, expect);
        let outcome = self.block_on(self.operator.write_options(key, bytes.to_vec(), options));
        self.stamp_after_write(key, outcome)
    }

    fn upload(&self, key: &str, file: &Path, _: Transfer, expect: Expect) -> Result<Stamp> {
        if fs_err::metadata(file)?.len() > PART_BYTES as u64 {
            self.probe(WriteKind::Multipart)?;
        }
        self.send(key, fs_err::File::open(file)?, expect)
    }

    fn delete(&self, key: &str) -> Result<()> {
        Ok(self.block_on(self.operator.delete(key))?)
    }

    fn incoming(&self, file: &str) -> Result<NamedTempFile> {
        Ok(NamedTempFile::with_suffix(file)?)
    }

    async fn open(&self, key: &str) -> Result<Option<StoredFile>> {
        let Some(metadata) = found(self.operator.stat(key).await)? else {
            return Ok(None);
        };
        // Pinned, so that the bytes are those whose length and ETag the reply gives.
        let pinned = ReaderOptions {
            if_match: metadata.etag().map(str::to_owned),
            ..ReaderOptions::default()
        };
        let reader = self.operator.reader_options(key, pinned).await?;
        let read = move |range| {
            futures::stream::once(reader.into_bytes_stream(range))
                .map_err(io::Error::from)
                .try_flatten()
                .boxed()
        };
        Ok(Some(StoredFile {
            size: metadata.content_length(),
            stamp: stamp(&metadata),
            read: Box::new(read),
        }))
    }
}
