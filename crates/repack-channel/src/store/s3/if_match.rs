//! HTTP wants quotes around the ETag in `If-Match`. Ceph and Spaces then never find a match.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::{StreamExt, TryStreamExt, stream};
use opendal::options::ReaderOptions;
use opendal::{ErrorKind, Operator};

use crate::store::stored_file::Chunks;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Quoted,
    Bare,
}

impl Form {
    pub fn header(self, stamp: &str) -> String {
        match self {
            Self::Quoted => format!("\"{stamp}\""),
            Self::Bare => stamp.to_owned(),
        }
    }

    fn other(self) -> Self {
        match self {
            Self::Quoted => Self::Bare,
            Self::Bare => Self::Quoted,
        }
    }
}

/// The form that a store was last seen to accept. Clones share it.
#[derive(Clone, Default)]
pub(super) struct AcceptedForm {
    is_bare: Arc<AtomicBool>,
}

impl AcceptedForm {
    pub fn get(&self) -> Form {
        if self.is_bare.load(Ordering::Relaxed) {
            Form::Bare
        } else {
            Form::Quoted
        }
    }

    pub fn set(&self, form: Form) {
        self.is_bare.store(form == Form::Bare, Ordering::Relaxed);
    }
}

/// One version of an object, so that its bytes are those whose length and ETag a reply gives.
pub(super) struct PinnedObject {
    pub operator: Operator,
    pub key: String,
    /// Empty if the store gives no ETag.
    pub stamp: String,
    pub accepted: AcceptedForm,
}

impl PinnedObject {
    /// A reader may not write a probe, so it learns the form from a refusal.
    pub fn read(self, range: Range<u64>) -> Chunks {
        let start = async move {
            let form = self.accepted.get();
            match self.start(form, range.clone()).await {
                Err(error) if error.kind() == ErrorKind::ConditionNotMatch => {
                    let chunks = self.start(form.other(), range).await?;
                    self.accepted.set(form.other());
                    Ok(chunks)
                }
                outcome => outcome,
            }
        };
        stream::once(start)
            .map_err(io::Error::from)
            .try_flatten()
            .boxed()
    }

    /// Reads the first chunk, since only that sends the request.
    async fn start(&self, form: Form, range: Range<u64>) -> opendal::Result<Chunks> {
        let options = ReaderOptions {
            if_match: (!self.stamp.is_empty()).then(|| form.header(&self.stamp)),
            ..ReaderOptions::default()
        };
        let reader = self.operator.reader_options(&self.key, options).await?;
        let mut buffers = reader.into_stream(range).await?;
        let first = buffers.try_next().await?;
        Ok(stream::iter(first.map(Ok))
            .chain(buffers)
            .map_ok(|buffer| buffer.to_bytes())
            .map_err(io::Error::from)
            .boxed())
    }
}
