//! Helper programs, installed into the cache on first need so that users install only repack.

use std::path::PathBuf;

use rattler_conda_types::Subdir;

use crate::error::Error;
use crate::install::Links;
use crate::solve::{Environments, Solve};

/// A helper from the dependency channels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tool {
    /// A Python that has pip.
    Pip,
    /// GNU patch.
    Patch,
    /// patchelf.
    Patchelf,
    /// git.
    Git,
    /// The root folder of an aarch64 glibc, for qemu.
    Aarch64Sysroot,
}

impl Environments {
    /// The tool's path.
    pub async fn tool(&self, tool: Tool) -> Result<PathBuf, Error> {
        let (name, spec, path) = match tool {
            Tool::Pip => ("pip", "pip >=23.1", "bin/python"),
            Tool::Patch => ("patch", "patch", "bin/patch"),
            // 0.18 writes segments that older loaders refuse.
            Tool::Patchelf => ("patchelf", "patchelf >=0.14,!=0.18.0", "bin/patchelf"),
            Tool::Git => ("git", "git >=2.30", "bin/git"),
            Tool::Aarch64Sysroot => (
                "sysroot-aarch64",
                "sysroot_linux-aarch64 >=2.28",
                "aarch64-conda-linux-gnu/sysroot",
            ),
        };
        let tools = self.cache.join("tools");
        let (prefix, complete) = (tools.join(name), tools.join(name).join(".complete"));
        fs_err::create_dir_all(&tools)?;
        let lock = fs_err::File::create(tools.join(format!("{name}.lock")))?;
        let _lock = tokio::task::spawn_blocking(move || lock.file().lock().map(|()| lock))
            .await
            .map_err(std::io::Error::from)??;
        if !complete.exists() {
            if prefix.exists() {
                fs_err::remove_dir_all(&prefix)?;
            }
            let platform = Subdir::current().unwrap_or(Subdir::NoArch);
            let install = async {
                let records = self
                    .solve(Solve {
                        specs: &[spec.to_owned()],
                        platform,
                        fresh: &[],
                        for_any_machine: false,
                    })
                    .await?;
                self.install(&prefix, &records, platform, Links::Shared, &prefix)
                    .await
            };
            install.await.map_err(|error| Error::Failed {
                action: format!("cannot install the helper {name} from the channels"),
                cause: error.to_string(),
            })?;
            fs_err::write(complete, "")?;
        }
        Ok(prefix.join(path))
    }
}
