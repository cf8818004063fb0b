//! A channel in an S3 bucket. There is no lock: every write is conditional.

use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::TryStreamExt;
use opendal::options::{CopyOptions, WriteOptions};
use opendal::{ErrorKind, Metadata, Operator, Writer};
use tokio::runtime::Handle;
use tokio::sync::OnceCell;

use super::if_match::{AcceptedForm, Form, PinnedObject};
use super::operator::{connect, split_place};
use super::uploads::Uploads;
use crate::error::{Error, Result};
use crate::names::{BOOKKEEPING, file_name, labels};
use crate::store::Incoming;
use crate::store::interface::{Exclusion, Expect, Listing, LocalFile, Stamp, Store, Transfer};
use crate::store::stored_file::StoredFile;

/// S3 allows 10,000 parts, so a package can have 160 GiB.
const PART_BYTES: usize = 16 << 20;

pub(crate) struct Bucket {
    /// `BUCKET/PREFIX`.
    place: String,
    operator: Operator,
    /// For copies from another prefix.
    whole_bucket: OnceCell<Operator>,
    runtime: Handle,
    uploads: Uploads,
    /// Apart, since a store may parse `If-Match` differently in the two.
    write_form: AcceptedForm,
    read_form: AcceptedForm,
    has_probed_whole: AtomicBool,
    has_probed_multipart: AtomicBool,
}

/// A multipart upload carries its condition on another request, so a store may honour only one kind.
#[derive(Clone, Copy)]
enum WriteKind {
    Whole,
    Multipart,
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
fn write_options(key: &str, expect: Expect, form: Form) -> WriteOptions {
    let mut options = WriteOptions::default();
    match expect {
        Expect::Anything => {}
        Expect::Absent => options.if_not_exists = true,
        Expect::Stamp(stamp) => options.if_match = Some(form.header(stamp)),
    }
    if let Some(labels) = labels(key) {
        options.content_type = Some(labels.content_type.into());
        options.cache_control = Some(labels.cache_control.into());
    }
    options
}

fn copy_options(expect: Expect) -> CopyOptions {
    CopyOptions {
        if_not_exists: matches!(expect, Expect::Absent),
        ..CopyOptions::default()
    }
}

impl Bucket {
    /// `place` is `BUCKET/PREFIX`. Needs a multi-threaded tokio runtime.
    pub fn open(place: &str) -> Result<Self> {
        let runtime = Handle::current();
        let uploads = Uploads::default();
        let operator = connect(place, uploads.clone());
        Ok(Self {
            operator: tokio::task::block_in_place(|| runtime.block_on(operator))?,
            place: place.to_owned(),
            whole_bucket: OnceCell::new(),
            runtime,
            uploads,
            write_form: AcceptedForm::default(),
            read_form: AcceptedForm::default(),
            has_probed_whole: AtomicBool::new(false),
            has_probed_multipart: AtomicBool::new(false),
        })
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
            WriteKind::Whole => self.learn_write_form(&key, &stamp),
            WriteKind::Multipart => {
                self.refuses(&key, 2 * PART_BYTES as u64, Expect::Absent, Form::Quoted)
            }
        };
        self.delete(&key)?;
        if !honours_conditions? {
            return Err(Error::unusable(
                "this S3 store ignores conditional writes, so publishers would overwrite each other",
                "use a store that honours If-Match and If-None-Match, also on multipart uploads, or publish to a folder",
            ));
        }
        has_probed.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Finds the form of `If-Match` in which only the right ETag passes. False if there is none.
    fn learn_write_form(&self, key: &str, stamp: &str) -> Result<bool> {
        if !self.refuses(key, 2, Expect::Absent, Form::Quoted)? {
            return Ok(false);
        }
        for form in [Form::Quoted, Form::Bare] {
            if !self.refuses(key, 2, Expect::Stamp("0"), form)? {
                return Ok(false);
            }
            if !self.refuses(key, 2, Expect::Stamp(stamp), form)? {
                self.write_form.set(form);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the store turns down a write of `size` bytes because of its condition.
    fn refuses(&self, key: &str, size: u64, expect: Expect, form: Form) -> Result<bool> {
        let options = write_options(key, expect, form);
        match self.send(key, io::repeat(0).take(size), options) {
            Ok(_) => Ok(false),
            Err(Error::Raced(_)) => Ok(true),
            Err(error) => Err(error),
        }
    }

    /// Streams `input` to `key`, in parts if it is larger than one.
    fn send(&self, key: &str, input: impl Read, options: WriteOptions) -> Result<Stamp> {
        let options = WriteOptions {
            chunk: Some(PART_BYTES),
            concurrent: 2,
            ..options
        };
        let _upload = self.uploads.begin()?;
        let mut writer = self.block_on(self.operator.writer_options(key, options))?;
        let outcome = self.send_parts(key, input, &mut writer);
        if outcome.is_err() {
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
        self.incoming().remove_leftovers()?;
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

    fn size(&self, key: &str) -> Result<u64> {
        Ok(self.block_on(self.operator.stat(key))?.content_length())
    }

    fn read(&self, key: &str) -> Result<Option<Vec<u8>>> {
        let bytes = found(self.block_on(self.operator.read(key)))?;
        Ok(bytes.map(|bytes| bytes.to_vec()))
    }

    fn local(&self, key: &str) -> Result<LocalFile> {
        let mut copy = self.incoming().create(file_name(key))?;
        self.block_on(self.download(key, &mut copy))?;
        Ok(LocalFile::Downloaded(copy))
    }

    fn write(&self, key: &str, bytes: &[u8], expect: Expect) -> Result<Stamp> {
        let options = write_options(key, expect, self.write_form.get());
        let outcome = self.block_on(self.operator.write_options(key, bytes.to_vec(), options));
        self.stamp_after_write(key, outcome)
    }

    fn upload(&self, key: &str, file: &Path, _: Transfer, expect: Expect) -> Result<Stamp> {
        if fs_err::metadata(file)?.len() > PART_BYTES as u64 {
            self.probe(WriteKind::Multipart)?;
        }
        let options = write_options(key, expect, self.write_form.get());
        self.send(key, fs_err::File::open(file)?, options)
    }

    fn copy(&self, from: &str, to: &str, expect: Expect) -> Result<Stamp> {
        let outcome = self.block_on(self.operator.copy_options(from, to, copy_options(expect)));
        self.stamp_after_write(to, outcome)
    }

    fn place_in_bucket(&self) -> Option<&str> {
        Some(&self.place)
    }

    fn copy_within(&self, source: &dyn Store, key: &str, expect: Expect) -> Result<Option<Stamp>> {
        let (bucket, to) = split_place(&self.place);
        let source = source.place_in_bucket().map(split_place);
        let Some((_, from)) = source.filter(|(theirs, _)| *theirs == bucket) else {
            return Ok(None);
        };
        let connect = || connect(bucket, self.uploads.clone());
        let operator = self.block_on(self.whole_bucket.get_or_try_init(connect))?;
        let [from, to] = [from, to].map(|prefix| format!("{prefix}/{key}"));
        let outcome = self.block_on(operator.copy_options(&from, &to, copy_options(expect)));
        self.stamp_after_write(key, outcome).map(Some)
    }

    fn abort_uploads(&self) {
        self.block_on(self.uploads.stop());
    }

    fn delete(&self, key: &str) -> Result<()> {
        Ok(self.block_on(self.operator.delete(key))?)
    }

    fn incoming(&self) -> Incoming {
        Incoming::in_temporary_folder()
    }

    async fn open(&self, key: &str) -> Result<Option<StoredFile>> {
        let Some(metadata) = found(self.operator.stat(key).await)? else {
            return Ok(None);
        };
        let object = PinnedObject {
            operator: self.operator.clone(),
            key: key.to_owned(),
            stamp: stamp(&metadata),
            accepted: self.read_form.clone(),
        };
        Ok(Some(StoredFile {
            size: metadata.content_length(),
            stamp: stamp(&metadata),
            read: Box::new(|range| object.read(range)),
        }))
    }
}
