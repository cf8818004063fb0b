//! The Python and the platform that wheels are chosen for.

use std::fmt;
use std::str::FromStr;

use pep440_rs::Version;
use pep508_rs::{MarkerEnvironment, MarkerEnvironmentBuilder};
use rattler_conda_types::Subdir;

use crate::error::{Result, refused};

/// A minor release of CPython 3.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PythonRelease {
    pub minor: u64,
}

impl FromStr for PythonRelease {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let minor = text.strip_prefix("3.").and_then(|minor| minor.parse().ok());
        let minor = minor.filter(|minor| (8..100).contains(minor));
        minor
            .map(|minor| Self { minor })
            .ok_or("expected a release from 3.8 on, in two places, such as 3.12")
    }
}

impl fmt::Display for PythonRelease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "3.{}", self.minor)
    }
}

/// What Python calls a platform.
#[derive(Debug, Clone, Copy)]
pub struct Platform {
    pub subdir: Subdir,
    pub sys_platform: &'static str,
    system: &'static str,
    pub machine: &'static str,
}

/// Those on which a noarch package must have the same dependencies.
pub const PLATFORMS: [Platform; 6] = [
    Platform::new(Subdir::Linux64, "linux", "Linux", "x86_64"),
    Platform::new(Subdir::LinuxAarch64, "linux", "Linux", "aarch64"),
    Platform::new(Subdir::Win64, "win32", "Windows", "AMD64"),
    Platform::new(Subdir::LinuxPpc64le, "linux", "Linux", "ppc64le"),
    Platform::new(Subdir::Osx64, "darwin", "Darwin", "x86_64"),
    Platform::new(Subdir::OsxArm64, "darwin", "Darwin", "arm64"),
];
/// Those for which repack imports.
const TARGETS: &[Platform] = PLATFORMS.split_at(3).0;

impl Platform {
    const fn new(
        subdir: Subdir,
        sys_platform: &'static str,
        system: &'static str,
        machine: &'static str,
    ) -> Self {
        Self {
            subdir,
            sys_platform,
            system,
            machine,
        }
    }

    pub fn markers(self, python: PythonRelease, patch: u64) -> MarkerEnvironment {
        let full_version = format!("{python}.{patch}");
        let markers = MarkerEnvironmentBuilder {
            implementation_name: "cpython",
            implementation_version: &full_version,
            os_name: if self.subdir.is_windows() {
                "nt"
            } else {
                "posix"
            },
            platform_machine: self.machine,
            platform_python_implementation: "CPython",
            platform_release: "",
            platform_system: self.system,
            platform_version: "",
            python_full_version: &full_version,
            python_version: &python.to_string(),
            sys_platform: self.sys_platform,
        };
        markers.try_into().expect("valid versions")
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Target {
    pub python: PythonRelease,
    /// The last place of the Python that the channels install.
    pub python_patch: u64,
    pub platform: Platform,
    /// No wheel may need a newer glibc than `2.glibc_minor`.
    pub glibc_minor: u64,
}

impl Target {
    /// Above any patch release that there is. It stands for the newest, where that is not known.
    pub const LATEST_PATCH: u64 = 99;

    pub fn new(python: PythonRelease, subdir: Subdir, glibc_minor: u64) -> Result<Self> {
        let Some(platform) = TARGETS.iter().find(|known| known.subdir == subdir) else {
            let known: Vec<_> = TARGETS.iter().map(|known| known.subdir.as_str()).collect();
            return Err(refused(
                format!("wheels cannot be imported for {subdir}"),
                format!("choose one of {}", known.join(", ")),
            ));
        };
        Ok(Self {
            python,
            python_patch: Self::LATEST_PATCH,
            platform: *platform,
            glibc_minor,
        })
    }

    pub fn subdir(self) -> Subdir {
        self.platform.subdir
    }

    pub fn markers(self) -> MarkerEnvironment {
        self.platform.markers(self.python, self.python_patch)
    }

    pub fn python_version(self) -> Version {
        Version::new([3, self.python.minor, self.python_patch])
    }

    /// The conda spec of its Python.
    pub fn python_spec(self) -> String {
        format!("python {}.*", self.python)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Python {} on {}", self.python, self.subdir())
    }
}
