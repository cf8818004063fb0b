//! A channel in an S3 bucket. There is no lock: every write is conditional.

use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use opendal::layers::{RetryLayer, TimeoutLayer};
use opendal::options::{ReaderOptions, WriteOptions};
use opendal::{ErrorKind, Metadata, Operator};
use tempfile::NamedTempFile;
use tokio::runtime::Handle;

use super::{Expect, Listing, Local, Opened, Stamp, Store};
use crate::error::{Error, Result};
use crate::names::{BOOKKEEPING, labels};

/// S3 allows 10,000 parts, so a package can have 160 GiB.
const PART_BYTES: usize = 16 << 20;

pub(crate) struct Bucket {
    pub(super) operator: Operator,
    runtime: Handle,
    /// For whole writes, and for uploads in parts.
    probed: [OnceLock<()>; 2],
}

impl From<opendal::Error> for Error {
    fn from(error: opendal::Error) -> Self {
        let cause = std::error::Error::source(&error)
            .map(|cause| format!(": {}", repack_http::describe(cause)))
            .unwrap_or_default();
        Self::unusable(
            format!(
                "S3 failed with {}: {}{cause}",
                error.kind(),
                error.message()
            ),
            "check the bucket's name, AWS_ENDPOINT_URL, AWS_REGION and the AWS credentials",
        )
    }
}

fn stamp(metadata: &Metadata) -> Stamp {
    metadata
        .etag()
        .unwrap_or_default()
        .trim_matches('"')
        .to_owned()
}

fn found<T>(outcome: opendal::Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => Ok(Some(other?)),
    }
}

fn options(key: &str, expect: Expect) -> WriteOptions {
    WriteOptions {
        if_not_exists: matches!(expect, Expect::Absent),
        if_match: if let Expect::Stamp(stamp) = expect {
            Some(format!("\"{stamp}\""))
        } else {
            None
        },
        content_type: labels(key).map(|labels| labels.content_type.into()),
        cache_control: labels(key).map(|labels| labels.cache_control.into()),
        ..WriteOptions::default()
    }
}

impl Bucket {
    /// `place` is `BUCKET/PREFIX`. Needs a multi-threaded tokio runtime.
    pub fn open(place: &str) -> Result<Self> {
        opendal::install_default();
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let region = variable("AWS_REGION")
            .or(variable("AWS_DEFAULT_REGION"))
            .unwrap_or("us-east-1".into());
        let mut service = opendal::services::S3::default()
            .bucket(bucket)
            .root(&format!("/{prefix}"))
            .region(&region);
        if variable("REPACK_S3_INSTANCE_CREDENTIALS").is_none_or(|value| value != "1") {
            service = service.disable_ec2_metadata();
        }
        let patience = TimeoutLayer::new()
            .with_timeout(Duration::from_secs(60))
            .with_io_timeout(Duration::from_secs(180));
        let retries = RetryLayer::new()
            .with_jitter()
            .with_min_delay(Duration::from_millis(200));
        Ok(Self {
            operator: Operator::new(service)?.layer(patience).layer(retries),
            runtime: Handle::current(),
            probed: Default::default(),
        })
    }

    fn wait<T>(&self, request: impl Future<Output = T>) -> T {
        tokio::task::block_in_place(|| self.runtime.block_on(request))
    }

    fn written(&self, key: &str, outcome: opendal::Result<Metadata>) -> Result<Stamp> {
        match outcome {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::ConditionNotMatch | ErrorKind::Conflict
                ) =>
            {
                Err(Error::Raced(key.to_owned()))
            }
            Ok(metadata) if metadata.etag().is_none() => Ok(self.stamp(key)?.unwrap_or_default()),
            other => Ok(stamp(&other?)),
        }
    }

    /// Some stores accept the conditions and ignore them, which would lose packages silently.
    /// An upload in parts carries its condition on another request, and so is tried apart.
    fn probe(&self, in_parts: bool) -> Result<()> {
        if self.probed[usize::from(in_parts)].get().is_some() {
            return Ok(());
        }
        let key = format!(
            "{BOOKKEEPING}/probe-{:x}",
            getrandom::u64().map_err(io::Error::other)?
        );
        let first = self.write(&key, b"1", Expect::Absent)?;
        let refuses = |expect| match self.send(
            &key,
            io::repeat(0).take(if in_parts { 2 * PART_BYTES as u64 } else { 2 }),
            expect,
        ) {
            Err(Error::Raced(_)) => Ok(true),
            other => other.map(|_| false),
        };
        let honoured = refuses(Expect::Absent)?
            && (in_parts || (refuses(Expect::Stamp("0"))? && !refuses(Expect::Stamp(&first))?));
        self.delete(&key)?;
        if !honoured {
            return Err(Error::unusable(
                "this S3 store ignores conditional writes, so publishers would overwrite each other",
                "use a store that honours If-Match and If-None-Match, also on multipart uploads, or publish to a folder",
            ));
        }
        self.probed[usize::from(in_parts)].get_or_init(|| ());
        Ok(())
    }

    fn send(&self, key: &str, mut input: impl Read, expect: Expect) -> Result<Stamp> {
        let options = WriteOptions {
            chunk: Some(PART_BYTES),
            concurrent: 2,
            ..options(key, expect)
        };
        let mut writer = self.wait(self.operator.writer_options(key, options))?;
        let mut send = || loop {
            let mut part = Vec::new();
            if (&mut input)
                .take(PART_BYTES as u64)
                .read_to_end(&mut part)?
                == 0
            {
                return self.written(key, self.wait(writer.close()));
            }
            self.wait(writer.write(part))?;
        };
        // Parts of a failed upload are stored, and billed, until it is aborted.
        send().inspect_err(|_| drop(self.wait(writer.abort())))
    }
}

#[async_trait::async_trait]
impl Store for Bucket {
    fn begin(&self) -> Result<Option<fs_err::File>> {
        self.probe(false)?;
        Ok(None)
    }

    fn list(&self, folder: &str) -> Result<Listing> {
        let (mut listing, path) = (Listing::default(), format!("{folder}/"));
        for entry in self
            .wait(self.operator.list(&path))?
            .iter()
            .filter(|entry| entry.path() != path)
        {
            match entry.name().strip_suffix('/') {
                Some(name) => listing.folders.push(name.to_owned()),
                None => drop(
                    listing
                        .files
                        .insert(entry.name().to_owned(), stamp(entry.metadata())),
                ),
            }
        }
        Ok(listing)
    }

    fn stamp(&self, key: &str) -> Result<Option<Stamp>> {
        Ok(found(self.wait(self.operator.stat(key)))?
            .as_ref()
            .map(stamp))
    }

    fn read(&self, key: &str) -> Result<Option<Vec<u8>>> {
        Ok(found(self.wait(self.operator.read(key)))?.map(|bytes| bytes.to_vec()))
    }

    fn local(&self, key: &str) -> Result<Local> {
        let mut copy = self.incoming(key.rsplit('/').next().unwrap_or(key))?;
        self.wait(async {
            let mut chunks = self
                .operator
                .reader(key)
                .await?
                .into_bytes_stream(..)
                .await?;
            while let Some(chunk) = chunks.try_next().await? {
                copy.write_all(&chunk)?;
            }
            Ok::<_, Error>(())
        })?;
        Ok(Local {
            path: copy.path().to_owned(),
            _copy: Some(copy),
        })
    }

    fn write(&self, key: &str, bytes: &[u8], expect: Expect) -> Result<Stamp> {
        self.written(
            key,
            self.wait(
                self.operator
                    .write_options(key, bytes.to_vec(), options(key, expect)),
            ),
        )
    }

    fn upload(&self, key: &str, file: &Path, _: bool, expect: Expect) -> Result<Stamp> {
        if fs_err::metadata(file)?.len() > PART_BYTES as u64 {
            self.probe(true)?;
        }
        self.send(key, fs_err::File::open(file)?, expect)
    }

    fn delete(&self, key: &str) -> Result<()> {
        Ok(self.wait(self.operator.delete(key))?)
    }

    fn incoming(&self, file: &str) -> Result<NamedTempFile> {
        Ok(NamedTempFile::with_suffix(file)?)
    }

    async fn open(&self, key: &str) -> Result<Option<Opened>> {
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
        Ok(Some(Opened {
            size: metadata.content_length(),
            stamp: stamp(&metadata),
            read: Box::new(read),
        }))
    }
}
