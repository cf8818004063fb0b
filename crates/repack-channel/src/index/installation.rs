//! What installing a package involves beside linking its files, as `channeldata.json` tells it (CEP 38).

use repack_package::Info;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Installation {
    #[serde(rename = "activate.d")]
    activates: bool,
    #[serde(rename = "deactivate.d")]
    deactivates: bool,
    binary_prefix: bool,
    text_prefix: bool,
    pre_link: bool,
    post_link: bool,
    pre_unlink: bool,
}

#[derive(Deserialize)]
struct Paths {
    paths: Vec<ListedPath>,
}

#[derive(Deserialize)]
struct ListedPath {
    #[serde(rename = "_path")]
    path: String,
    prefix_placeholder: Option<String>,
    file_mode: Option<String>,
}

impl Installation {
    /// Nothing, for a package that is too old to have a `paths.json`.
    pub fn of(info: &Info) -> Self {
        let listing = info.json::<Paths>("paths.json").ok().flatten();
        let files = listing.iter().flat_map(|listing| &listing.paths);
        files.map(Self::of_file).fold(Self::default(), Self::or)
    }

    fn of_file(file: &ListedPath) -> Self {
        let is_script = |action: &str| {
            file.path
                .split_once("/.")
                .is_some_and(|(_, name)| name.contains(action))
        };
        let is_binary = file.file_mode.as_deref() == Some("binary");
        Self {
            activates: file.path.starts_with("etc/conda/activate.d/"),
            deactivates: file.path.starts_with("etc/conda/deactivate.d/"),
            binary_prefix: file.prefix_placeholder.is_some() && is_binary,
            text_prefix: file.prefix_placeholder.is_some() && !is_binary,
            pre_link: is_script("-pre-link."),
            post_link: is_script("-post-link."),
            pre_unlink: is_script("-pre-unlink."),
        }
    }

    pub fn or(self, other: Self) -> Self {
        Self {
            activates: self.activates || other.activates,
            deactivates: self.deactivates || other.deactivates,
            binary_prefix: self.binary_prefix || other.binary_prefix,
            text_prefix: self.text_prefix || other.text_prefix,
            pre_link: self.pre_link || other.pre_link,
            post_link: self.post_link || other.post_link,
            pre_unlink: self.pre_unlink || other.pre_unlink,
        }
    }
}
