//! Showing uv the wheels of this machine, without its unpacking them.
//!
//! uv unpacks every wheel whose link has no hash, which for one stack is gigabytes. So it gets a page whose links all
//! have a stand-in.

use std::io;
use std::path::{Path, PathBuf};

use pep440_rs::VersionSpecifier;
use pep508_rs::{Requirement, VersionOrUrl};
use repack_digest::sha256_of_bytes;
use url::Url;

use crate::choice::{Choice, ChosenWheel, Place};
use crate::error::{Result, refused};
use crate::requirements::file_name_in;
use crate::tags::WheelName;
use crate::target::Target;

#[derive(Default)]
pub(crate) struct LocalWheels {
    files: Vec<PathBuf>,
    /// Those that a requirement names by their path.
    required: Vec<ChosenWheel>,
}

impl LocalWheels {
    /// Whether `place` is a folder, whose files are then on the page.
    pub fn add_folder(&mut self, place: &str) -> io::Result<bool> {
        let from_url = Url::parse(place).ok().filter(|url| url.scheme() == "file");
        let folder = from_url
            .and_then(|url| url.to_file_path().ok())
            .unwrap_or(place.into());
        if !folder.is_dir() {
            return Ok(false);
        }
        for entry in fs_err::read_dir(std::path::absolute(folder)?)? {
            self.files.push(entry?.path());
        }
        Ok(true)
    }

    /// If `requirement` names a local wheel, puts that on the page and asks for its version instead.
    pub fn by_version(&mut self, requirement: &Requirement, target: Target) -> Result<Requirement> {
        let mut requirement = requirement.clone();
        let Some(VersionOrUrl::Url(url)) = &requirement.version_or_url else {
            return Ok(requirement);
        };
        let file_name = file_name_in(url);
        let (Some(name), "file", Ok(path)) = (
            WheelName::parse(&file_name),
            url.scheme(),
            url.to_file_path(),
        ) else {
            return Ok(requirement);
        };
        fs_err::metadata(&path)?;
        let Some(fit) = name.fit(target) else {
            let remedy = "give the wheel of that Python and platform, or change --python or --target-platform";
            return Err(refused(format!("{file_name} is not for {target}"), remedy));
        };
        let exact = VersionSpecifier::equals_version(name.version.clone());
        let fragment = url.fragment().and_then(|fragment| fragment.split_once('='));
        self.required.push(ChosenWheel {
            hashes: fragment
                .map(|(algorithm, hex)| (algorithm.to_owned(), hex.to_owned()))
                .into_iter()
                .collect(),
            file_name,
            name,
            fit,
            place: Place::Path(path.clone()),
        });
        self.files.push(path);
        requirement.version_or_url = Some(VersionOrUrl::VersionSpecifier(exact.into()));
        Ok(requirement)
    }

    pub fn write_page(&self, page: &Path) -> io::Result<()> {
        let mut text = String::new();
        for url in self.files.iter().flat_map(Url::from_file_path) {
            let link = url.as_str().replace('&', "%26");
            // uv takes files of one hash for the same file.
            let unique = sha256_of_bytes(format!("{} {link}", page.display()));
            text += &format!("<a href=\"{link}#md5={}\"></a>\n", &unique[..32]);
        }
        fs_err::write(page, text)
    }

    /// Takes the stand-ins out, and puts each required file in place of whatever uv found of its version.
    pub fn correct(&self, choice: &mut Choice) {
        for wheel in &mut choice.wheels {
            if matches!(wheel.place, Place::Path(_)) {
                wheel.hashes.remove("md5");
            }
            if let Some(required) = self
                .required
                .iter()
                .find(|required| required.name.project == wheel.name.project)
            {
                *wheel = required.clone();
            }
        }
    }
}
