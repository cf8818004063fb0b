//! Recording an import, so that it can be repeated.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use repack_http::public_url;
use repack_text::replace_file;

use super::{CREATOR, File, Lock, Package, Recorded, Tools};
use crate::choice::{Choice, ChosenWheel, Place};
use crate::error::Result;

/// A chosen wheel, with what the import has learnt of it.
pub struct LockedWheel<'a> {
    pub wheel: &'a ChosenWheel,
    pub sha256: &'a str,
    pub size: u64,
    pub is_converted: bool,
}

impl Lock {
    /// Writes the lock file of an import into `folder`, and gives its path.
    ///
    /// It replaces only that of the same request, so it may need a name such as `pylock.torch.toml`.
    pub fn write(choice: &Choice, wheels: &[LockedWheel], folder: &Path) -> Result<PathBuf> {
        let absolute = std::path::absolute(folder.join("."))?;
        let lock = Self::of(choice, wheels, &absolute);
        let project = choice.named.keys().next().map_or("", AsRef::as_ref);
        let numbered = (2..).map(|number| format!("pylock.{project}-{number}.toml"));
        let names = ["pylock.toml".to_owned(), format!("pylock.{project}.toml")];
        let mut paths = names
            .into_iter()
            .chain(numbered)
            .map(|name| folder.join(name));
        let path = paths
            .find(|path| {
                path.symlink_metadata().is_err()
                    || Self::read(path).is_ok_and(|old| old.is_for_same_request(&lock))
            })
            .expect("the numbers do not end");

        replace_file(&path, toml::to_string(&lock).map_err(io::Error::other)?)?;
        Ok(path)
    }

    fn is_for_same_request(&self, other: &Self) -> bool {
        let request = |own: &Recorded| {
            (
                own.asked.clone(),
                own.python.clone(),
                own.target_platform,
                own.self_contained,
            )
        };
        let (Some(own), Some(other)) = (&self.tool.repack, &other.tool.repack) else {
            return false;
        };
        // Format 1 has no name.
        request(own) == request(other) && (own.name.is_none() || own.name == other.name)
    }

    fn of(choice: &Choice, wheels: &[LockedWheel], folder: &Path) -> Self {
        let target = choice.target;
        let mut named = Vec::new();
        for (project, extras) in &choice.named {
            let extras: Vec<_> = extras.iter().map(ToString::to_string).collect();
            named.push(format!("{project}[{}]", extras.join(",")).replace("[]", ""));
        }
        let mut constraints = Vec::new();
        for project in wheels.iter().map(|locked| &locked.wheel.name.project) {
            let specifiers = choice.constraints.get(project).into_iter().flatten();
            constraints.extend(specifiers.map(|specifier| format!("{project}{specifier}")));
        }
        let platform = target.platform;
        let packages = choice.from_channels.clone().into_iter();
        let converted = wheels.iter().filter(|locked| locked.is_converted);
        Self {
            path: PathBuf::new(),
            lock_version: "1.0".into(),
            created_by: CREATOR.into(),
            requires_python: Some(format!("=={}.*", target.python)),
            environments: vec![format!(
                "sys_platform == '{}' and platform_machine == '{}'",
                platform.sys_platform, platform.machine
            )],
            default_groups: Vec::new(),
            packages: wheels
                .iter()
                .map(|locked| package(locked, folder))
                .collect(),
            tool: Tools {
                repack: Some(Recorded {
                    format: Recorded::FORMAT,
                    name: choice.name.clone(),
                    asked: choice.asked.clone(),
                    python: target.python.to_string(),
                    python_patch: Some(target.python_patch),
                    target_platform: target.subdir(),
                    self_contained: choice.is_self_contained,
                    named,
                    from_channels: packages
                        .filter_map(|(project, name)| Some((project, name?)))
                        .collect(),
                    constraints,
                    converted: converted
                        .map(|locked| locked.wheel.name.project.clone())
                        .collect(),
                }),
            },
        }
    }
}

fn package(locked: &LockedWheel, folder: &Path) -> Package {
    let wheel = locked.wheel;
    let mut file = File {
        name: Some(wheel.file_name.clone()),
        url: None,
        path: None,
        size: Some(locked.size),
        hashes: BTreeMap::from([("sha256".to_owned(), locked.sha256.to_owned())]),
    };
    match &wheel.place {
        Place::Path(path) => file.path = Some(path.strip_prefix(folder).unwrap_or(path).to_owned()),
        Place::Url(url) => file.url = Some(public_url(url.as_str())),
    }
    Package {
        name: wheel.name.project.clone(),
        version: Some(wheel.name.version.to_string()),
        marker: None,
        requires_python: None,
        archive: None,
        wheels: vec![file],
    }
}
