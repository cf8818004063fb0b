//! What installing a package involves beside linking its files, as `channeldata.json` tells it (CEP 38).

use rattler_conda_types::package::FileMode;
use repack_package::ListedFile;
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

impl Installation {
    pub(super) fn of(paths: &[ListedFile]) -> Self {
        let each = paths.iter().map(Self::of_file);
        each.fold(Self::default(), Self::or)
    }

    fn of_file(file: &ListedFile) -> Self {
        let is_script = |action: &str| {
            file.path
                .split_once("/.")
                .is_some_and(|(_, name)| name.contains(action))
        };
        let is_binary = file.file_mode == Some(FileMode::Binary);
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
