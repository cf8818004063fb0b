//! What a file from the upstream must be, by its indexes.

use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use rattler_digest::digest::Digest;
use rattler_digest::{Md5, Sha256, Sha256Hash};
use repack_channel::names::{SHARD_SUFFIX, sidecar_key};
use url::Url;

use super::listing::{Checksum, Expected};
use super::upstream::within;

pub(super) struct Listed {
    pub url: Url,
    /// More than one if the indexes disagree.
    known: Vec<Expected>,
    /// From indexes that are fetched again, since the upstream may have replaced the file.
    fresh: BoxStream<'static, Expected>,
}

impl Listed {
    pub fn new(
        url: Url,
        all: impl IntoIterator<Item = Expected>,
        fresh: BoxStream<'static, Expected>,
    ) -> Self {
        let mut known = Vec::new();
        for expected in all {
            if !known.contains(&expected) {
                known.push(expected);
            }
        }
        let fresh = fresh.fuse().boxed();
        Self { url, known, fresh }
    }

    /// A shard is named by its hash.
    pub fn shard(folder: &Url, sha256: Sha256Hash) -> Self {
        Self::with_sha256(
            within(folder, &format!("{}{SHARD_SUFFIX}", hex::encode(sha256))),
            sha256,
        )
    }

    /// So is a sidecar, beside its package.
    pub fn sidecar(package: &Url, sha256: Sha256Hash) -> Self {
        let mut url = package.clone();
        url.set_path(&sidecar_key(package.path(), Some(&hex::encode(sha256))));
        Self::with_sha256(url, sha256)
    }

    fn with_sha256(url: Url, sha256: Sha256Hash) -> Self {
        let expected = Expected {
            checksum: Checksum::Sha256(sha256),
            size: None,
        };
        Self::new(url, [expected], stream::empty().boxed())
    }

    /// For just the bytes with that checksum. `None` unless an index lists them.
    pub fn pinned(self, checksum: Checksum) -> Option<Self> {
        let expected = self
            .known
            .into_iter()
            .find(|expected| expected.checksum == checksum)?;
        Some(Self::new(self.url, [expected], stream::empty().boxed()))
    }

    pub fn known(&self) -> &[Expected] {
        &self.known
    }

    async fn find(&mut self, is_match: impl Fn(&Expected) -> bool) -> Option<Expected> {
        while !self.known.iter().any(&is_match) {
            self.known.push(self.fresh.next().await?);
        }
        self.known.iter().copied().find(is_match)
    }

    pub async fn with_size(&mut self, size: Option<u64>) -> Option<Expected> {
        self.find(|expected| size.is_none_or(|size| fits(expected, size)))
            .await
    }

    /// So that the next attempt has a current index.
    pub async fn renew(&mut self) {
        self.fresh.next().await;
    }

    pub fn hasher(&self) -> Hasher {
        let is_md5 = |expected: &Expected| matches!(expected.checksum, Checksum::Md5(_));
        Hasher {
            sha256: Sha256::new(),
            md5: self.known.iter().any(is_md5).then(Md5::new),
        }
    }

    /// The checksum of the `size` bytes that `hasher` has had, if an index lists it.
    pub async fn matching(&mut self, hasher: Hasher, size: u64) -> Option<Checksum> {
        let sha256 = Some(Checksum::Sha256(hasher.sha256.finalize()));
        let md5 = hasher.md5.map(|md5| Checksum::Md5(md5.finalize()));
        let is_it = |expected: &Expected| {
            [sha256, md5].contains(&Some(expected.checksum)) && fits(expected, size)
        };
        Some(self.find(is_it).await?.checksum)
    }
}

fn fits(expected: &Expected, size: u64) -> bool {
    expected.size.is_none_or(|listed| listed == size)
}

pub(super) struct Hasher {
    sha256: Sha256,
    md5: Option<Md5>,
}

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        self.sha256.update(bytes);
        if let Some(md5) = &mut self.md5 {
            md5.update(bytes);
        }
    }
}
