//! When a proxy first saw each of a subdir's files. A package's own date is whatever its builder wrote.
//!
//! A stored format: a line with its version, the time of the last look, and then each file's hash and time. Times are
//! Unix milliseconds in eight bytes, the least significant first.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rattler_conda_types::PackageRecord;
use repack_channel::disk;
use repack_error::Hinted;

use crate::proxy::{NameHash, name_hash};

const FILE: &str = "first-seen";
const FORMAT: &[u8] = b"repack first seen 1\n";
const ROW_BYTES: usize = size_of::<NameHash>() + size_of::<i64>();

pub(super) struct FirstSeen {
    path: PathBuf,
    /// Servers that share a cache take turns.
    _lock: fs_err::File,
    /// `None` before the very first index.
    last_look: Option<i64>,
    now: i64,
    /// Sorted.
    known: Vec<(NameHash, i64)>,
    new: Vec<(NameHash, i64)>,
}

/// When the upstream says that it got the package, or else when that was built. Old packages tell neither.
pub fn own_date(record: &PackageRecord) -> Timestamp {
    let stated = record.indexed_timestamp.or(record.timestamp);
    let date = stated
        .map(|time| Timestamp::from_millisecond(time.timestamp_millis()).unwrap_or(Timestamp::MAX));
    date.unwrap_or(Timestamp::UNIX_EPOCH)
}

fn parse(bytes: &[u8]) -> Option<(i64, Vec<(NameHash, i64)>)> {
    let (last_look, rows) = bytes.strip_prefix(FORMAT)?.split_first_chunk()?;
    let row = |row: &[u8]| {
        let (hash, time) = row.split_first_chunk()?;
        Some((*hash, i64::from_le_bytes(time.try_into().ok()?)))
    };
    Some((
        i64::from_le_bytes(*last_look),
        rows.chunks(ROW_BYTES).map(row).collect::<Option<_>>()?,
    ))
}

impl FirstSeen {
    /// `folder` is the subdir's in the proxy's cache.
    pub fn open(folder: &Path, now: Timestamp) -> io::Result<Self> {
        let path = folder.join(FILE);
        fs_err::create_dir_all(folder)?;
        let lock = fs_err::File::create(path.with_extension("lock"))?;
        lock.file().lock()?;
        let damaged = || {
            let cause = format!("{} is damaged, or of another release", path.display());
            io::Error::other(Hinted::new(
                cause,
                "delete it; the packages' own dates then count once more",
            ))
        };
        let stored =
            disk::found(fs_err::read(&path))?.map(|bytes| parse(&bytes).ok_or_else(damaged));
        let (last_look, known) = stored.transpose()?.unzip();
        Ok(Self {
            path,
            _lock: lock,
            last_look,
            now: now.as_millisecond(),
            known: known.unwrap_or_default(),
            new: Vec::new(),
        })
    }

    /// `bytes` stands for the file's name and checksum, so that a replaced file is a new one.
    pub fn of(&mut self, bytes: &str, record: &PackageRecord) -> Timestamp {
        let hash = name_hash(bytes);
        let time = match self.known.binary_search_by_key(&hash, |(hash, _)| *hash) {
            Ok(position) => self.known[position].1,
            Err(_) => {
                let time = match (self.last_look, record.indexed_timestamp) {
                    (None, _) => own_date(record).as_millisecond(),
                    // It was not there at the last look, whatever the upstream says.
                    (Some(last_look), Some(indexed)) => indexed.timestamp_millis().max(last_look),
                    (Some(_), None) => self.now,
                };
                self.new.push((hash, time.min(self.now)));
                time.min(self.now)
            }
        };
        Timestamp::from_millisecond(time).unwrap_or(Timestamp::MAX)
    }

    /// Files that have gone stay known, since an upstream may lack them for a while.
    pub fn save(mut self) -> io::Result<()> {
        self.known.append(&mut self.new);
        self.known.sort_unstable();
        let file = tempfile::NamedTempFile::new_in(self.path.with_file_name(""))?;
        let mut out = BufWriter::new(&file);
        out.write_all(&[FORMAT, &self.now.to_le_bytes()].concat())?;
        for (hash, time) in &self.known {
            out.write_all(hash)?;
            out.write_all(&time.to_le_bytes())?;
        }
        out.flush()?;
        drop(out);
        file.as_file().sync_all()?;
        file.persist(&self.path)?;
        Ok(())
    }
}
