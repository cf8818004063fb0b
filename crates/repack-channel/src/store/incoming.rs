//! A folder for files that are arriving. Each is locked by its receiver, so one without a lock was left by a kill.

use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;

use tempfile::NamedTempFile;

use super::disk::found;

/// Any number of processes may share it.
pub struct Incoming {
    folder: PathBuf,
    /// Tells our files from the others there.
    prefix: &'static str,
    mode: u32,
}

impl Incoming {
    /// The files' mode is left to the umask, since they may become those that a web server must read.
    pub fn in_own(folder: PathBuf) -> Self {
        Self {
            folder,
            prefix: "",
            mode: 0o666,
        }
    }

    pub(super) fn in_temporary_folder() -> Self {
        Self {
            folder: std::env::temp_dir(),
            prefix: "repack-incoming-",
            mode: 0o600,
        }
    }

    pub fn create(&self, suffix: &str) -> io::Result<NamedTempFile> {
        fs_err::create_dir_all(&self.folder)?;
        loop {
            let file = tempfile::Builder::new()
                .prefix(self.prefix)
                .suffix(suffix)
                .permissions(PermissionsExt::from_mode(self.mode))
                .tempfile_in(&self.folder)?;
            file.as_file().lock_shared()?;
            // Or else it was swept before it was locked.
            if file.as_file().metadata()?.nlink() > 0 {
                return Ok(file);
            }
        }
    }

    pub fn remove_leftovers(&self) -> io::Result<()> {
        for entry in found(fs_err::read_dir(&self.folder))?.into_iter().flatten() {
            let entry = entry?;
            let is_ours = entry.file_name().to_string_lossy().starts_with(self.prefix)
                && entry.file_type().is_ok_and(|kind| kind.is_file());
            // NFS grants the lock only to a writer.
            if is_ours
                && let Ok(file) = std::fs::File::options().write(true).open(entry.path())
                && file.try_lock().is_ok()
            {
                // One that is another user's costs only space.
                let _ = fs_err::remove_file(entry.path());
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_file_that_nobody_holds_is_a_leftover() {
        let root = tempfile::tempdir().unwrap();
        let incoming = Incoming::in_own(root.path().join("incoming"));
        let held = incoming.create(".conda").unwrap();
        let (_, left) = incoming.create(".conda").unwrap().keep().unwrap();
        incoming.remove_leftovers().unwrap();
        assert!(held.path().exists() && !left.exists());
    }
}
