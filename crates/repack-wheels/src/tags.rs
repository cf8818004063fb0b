//! What a wheel's file name says, and how well that suits a target.

use pep440_rs::Version;
use pep508_rs::PackageName;

use crate::target::Target;

/// The tags before PEP 600, each with its minor release of glibc 2.
const OLD_MANYLINUXES: [(&str, u64); 3] = [
    ("manylinux1", 5),
    ("manylinux2010", 12),
    ("manylinux2014", 17),
];

#[derive(Debug, Clone)]
pub struct WheelName {
    pub project: PackageName,
    pub version: Version,
    build_number: u64,
    /// Each of these is a list with dots between.
    pythons: String,
    abis: String,
    platforms: String,
}

/// The Pythons that a wheel serves, from the least particular to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pythons {
    /// Any from this minor release on.
    Any { oldest: u64 },
    /// abi3, likewise.
    StableAbi { oldest: u64 },
    /// Only the target's.
    One,
}

/// A better fit is greater, as in pip.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fit {
    pub is_for_one_platform: bool,
    pub pythons: Pythons,
    /// The oldest glibc 2 that it is promised to work with.
    pub glibc_minor: Option<u64>,
    build_number: u64,
}

impl WheelName {
    pub fn parse(file_name: &str) -> Option<Self> {
        let parts: Vec<_> = file_name.strip_suffix(".whl")?.split('-').collect();
        let [project, version, ref build @ .., pythons, abis, platforms] = parts[..] else {
            return None;
        };
        let build_number = match build {
            [] => 0,
            [tag] => tag
                .split(|c: char| !c.is_ascii_digit())
                .next()?
                .parse()
                .ok()?,
            _ => return None,
        };
        Some(Self {
            project: project.parse().ok()?,
            version: version.parse().ok()?,
            build_number,
            pythons: pythons.into(),
            abis: abis.into(),
            platforms: platforms.into(),
        })
    }

    /// `None` if the target cannot use the wheel.
    pub fn fit(&self, target: Target) -> Option<Fit> {
        let pairs = self
            .pythons
            .split('.')
            .flat_map(|python| self.abis.split('.').map(move |abi| (python, abi)));
        let pythons = pairs
            .filter_map(|(python, abi)| served(python, abi, target.python.minor))
            .min()?;
        let is_for_any = self.platforms.split('.').any(|tag| tag == "any");
        let floors = self
            .platforms
            .split('.')
            .filter_map(|tag| glibc_floor(tag, target));
        Some(Fit {
            is_for_one_platform: !is_for_any,
            pythons,
            glibc_minor: if is_for_any { None } else { floors.min()? },
            build_number: self.build_number,
        })
    }
}

/// The best first, as pip on such a machine ranks them.
pub(crate) fn platform_tags(target: Target) -> Vec<String> {
    let machine = target.platform.machine.to_lowercase();
    if target.subdir().is_windows() {
        return vec![format!("win_{machine}")];
    }
    let mut systems = Vec::new();
    for minor in (5..=target.glibc_minor).rev() {
        systems.push(format!("manylinux_2_{minor}"));
        let alias = OLD_MANYLINUXES.iter().find(|(_, glibc)| *glibc == minor);
        systems.extend(alias.map(|(name, _)| (*name).to_owned()));
    }
    systems.push("linux".into());
    systems
        .iter()
        .map(|system| format!("{system}_{machine}"))
        .collect()
}

fn served(python: &str, abi: &str, target_minor: u64) -> Option<Pythons> {
    let (implementation, minor) = python.split_once('3')?;
    let oldest = if minor.is_empty() {
        0
    } else {
        minor.parse().ok()?
    };
    match (implementation, abi) {
        _ if oldest > target_minor => None,
        ("py", "none") => Some(Pythons::Any { oldest }),
        ("cp", "abi3") => Some(Pythons::StableAbi { oldest }),
        ("cp", _) if oldest == target_minor && [python, "none"].contains(&abi) => {
            Some(Pythons::One)
        }
        _ => None,
    }
}

/// `None` for another platform's tag, and `Some(None)` for one that says nothing of glibc.
fn glibc_floor(tag: &str, target: Target) -> Option<Option<u64>> {
    let system = tag.strip_suffix(&format!("_{}", target.platform.machine.to_lowercase()))?;
    if target.subdir().is_windows() {
        return (system == "win").then_some(None);
    }
    let minor = match OLD_MANYLINUXES.iter().find(|(name, _)| *name == system) {
        Some((_, minor)) => *minor,
        None if system == "linux" => return Some(None),
        None => system.strip_prefix("manylinux_2_")?.parse().ok()?,
    };
    (minor <= target.glibc_minor).then_some(Some(minor))
}

#[cfg(test)]
mod tests {
    use rattler_conda_types::Subdir;

    use super::*;

    fn fit(tags: &str) -> Option<Fit> {
        let target = Target::new("3.12".parse().unwrap(), Subdir::Linux64, 31).unwrap();
        WheelName::parse(&format!("a-1-{tags}.whl"))
            .unwrap()
            .fit(target)
    }

    #[test]
    fn wheels_rank_as_in_pip() {
        let rising = [
            "py2.py3-none-any",
            "py3-none-manylinux1_x86_64",
            "cp38-abi3-manylinux_2_28_x86_64",
            "cp310-abi3-manylinux2014_x86_64",
            "cp312-cp312-linux_x86_64",
            "cp312-cp312-manylinux_2_17_x86_64.manylinux_2_34_x86_64",
            "cp312-cp312-manylinux_2_28_x86_64",
            "2x-cp312-cp312-manylinux_2_28_x86_64",
        ];
        for pair in rising.windows(2) {
            assert!(fit(pair[0]).unwrap() < fit(pair[1]).unwrap(), "{pair:?}");
        }
    }

    #[test]
    fn other_pythons_and_platforms_do_not_fit() {
        for tags in [
            "py2-none-any",
            "py313-none-any",
            "cp311-cp311-linux_x86_64",
            "cp312-cp312t-linux_x86_64",
            "cp313-abi3-linux_x86_64",
            "pp312-none-any",
            "py3-none-manylinux_2_34_x86_64",
            "py3-none-musllinux_1_2_x86_64",
            "py3-none-manylinux2014_aarch64",
            "py3-none-macosx_11_0_x86_64",
        ] {
            assert_eq!(fit(tags), None, "{tags}");
        }
    }
}
