//! Where a Python keeps its files, and the programs that start it.

use std::path::Path;

use rattler::install::{PythonInfo, get_windows_launcher, python_entry_point_template};
use rattler_conda_types::package::EntryPoint;
use rattler_conda_types::{RepoDataRecord, Subdir, Version};

#[derive(Debug, Clone)]
pub struct Python {
    pub(crate) info: PythonInfo,
    platform: Subdir,
}

impl Python {
    /// The interpreter among `records`.
    pub fn of(records: &[RepoDataRecord], platform: Subdir) -> Option<Self> {
        let mut packages = records.iter().map(|record| &record.package_record);
        let python = packages.find(|package| package.name.as_normalized() == "python")?;
        let info = PythonInfo::from_python_record(python, platform).ok()?;
        Some(Self { info, platform })
    }

    /// The usual layout of a release such as `3.12`.
    pub fn of_release(release: &str, platform: Subdir) -> Option<Self> {
        let version: Version = release.parse().ok()?;
        let info = PythonInfo::from_version(&version, None, platform).ok()?;
        Some(Self { info, platform })
    }

    /// For uses that need only the depth of its folders, or its program's plain name.
    pub fn of_any_release(platform: Subdir) -> Self {
        let mut python = Self::of_release("3.0", platform).expect("a version with two places");
        if !platform.is_windows() {
            python.info.path = "bin/python".into();
        }
        python
    }

    /// `X.Y`.
    pub fn release(&self) -> String {
        let (major, minor) = self.info.short_version;
        format!("{major}.{minor}")
    }

    /// Relative to the prefix.
    pub fn site_packages(&self) -> &Path {
        &self.info.site_packages_path
    }

    /// Where installers put a file of a `noarch: python` package.
    pub fn installed_path(&self, packaged: &str) -> String {
        let path = self.info.get_python_noarch_target_path(Path::new(packaged));
        path.to_string_lossy().into_owned()
    }

    /// The paths and contents of the files that make `entry_point` a program of `prefix`.
    pub fn launcher(&self, entry_point: &EntryPoint, prefix: &str) -> Vec<(String, Vec<u8>)> {
        let command = &entry_point.command;
        let has_launcher = matches!(
            self.platform,
            Subdir::Win32 | Subdir::Win64 | Subdir::WinArm64
        );
        let script = python_entry_point_template(prefix, has_launcher, entry_point, &self.info);
        if !has_launcher {
            return vec![(format!("bin/{command}"), script.into())];
        }
        vec![
            (format!("Scripts/{command}-script.py"), script.into()),
            (
                format!("Scripts/{command}.exe"),
                get_windows_launcher(&self.platform).to_vec(),
            ),
        ]
    }
}
