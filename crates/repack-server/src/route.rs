//! What a request's method and path ask for.

use http::Method;
use repack_channel::names::{
    ATTEST, CORRECTIONS, EMPTY_TRASH, HISTORY, PROMOTE, REMOVE, RESTORE, TRASH, YANKED,
    is_package_key,
};

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Route<'a> {
    /// Empty if the path names none.
    pub channel: &'a str,
    pub action: Action<'a>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Action<'a> {
    Download {
        key: &'a str,
    },
    /// repack's own form, and Artifactory's.
    Upload {
        key: &'a str,
    },
    QuetzUpload {
        file: &'a str,
    },
    PrefixUpload,
    Yank {
        package: &'a str,
    },
    Unyank {
        package: &'a str,
    },
    Correct {
        key: &'a str,
    },
    Attest,
    Promote,
    Remove,
    Restore,
    Trash,
    EmptyTrash,
    History,
    Unknown,
}

impl<'a> Route<'a> {
    /// `path` has no slash at its start. `has_names` says whether the server's channels lie under their names.
    pub fn parse(method: &Method, path: &'a str, has_query: bool, has_names: bool) -> Self {
        if method == Method::POST
            && let Some(route) = Self::of_api(path)
        {
            return route;
        }
        let (first, rest) = path.split_once('/').unwrap_or((path, ""));
        // Artifactory's clients must name a channel. repack's, which send a query, are told of a wrong address.
        let is_artifactory = method == Method::PUT && !has_query && is_package_key(rest);
        let (channel, key) = if has_names || is_artifactory {
            (first, rest)
        } else {
            ("", path)
        };
        let action = match (method, key.strip_suffix(YANKED)) {
            (&Method::GET | &Method::HEAD, _) if key == HISTORY => Action::History,
            (&Method::GET | &Method::HEAD, _) if key == TRASH => Action::Trash,
            (&Method::GET | &Method::HEAD, _) => Action::Download { key },
            (&Method::PUT, Some(package)) => Action::Yank { package },
            (&Method::DELETE, Some(package)) => Action::Unyank { package },
            (&Method::PUT, None)
                if let Some(key) = key
                    .strip_suffix(CORRECTIONS)
                    .filter(|key| is_package_key(key)) =>
            {
                Action::Correct { key }
            }
            (&Method::PUT, None) => Action::Upload { key },
            (&Method::POST, _) if key == ATTEST => Action::Attest,
            (&Method::POST, _) if key == PROMOTE => Action::Promote,
            (&Method::POST, _) if key == REMOVE => Action::Remove,
            (&Method::POST, _) if key == RESTORE => Action::Restore,
            (&Method::POST, _) if key == EMPTY_TRASH => Action::EmptyTrash,
            _ => Action::Unknown,
        };
        Self { channel, action }
    }

    fn of_api(path: &'a str) -> Option<Self> {
        let (channel, action) = match path.split('/').collect::<Vec<_>>()[..] {
            ["api", "channels", channel, "upload", file] => (channel, Action::QuetzUpload { file }),
            ["api", "v1", "upload", channel] => (channel, Action::PrefixUpload),
            _ => return None,
        };
        Some(Self { channel, action })
    }
}

#[cfg(test)]
mod tests {
    use super::Action::*;
    use super::*;

    #[test]
    fn a_path_gives_a_channel_and_an_action() {
        let key = "noarch/a-1-0.conda";
        for (request, has_names, channel, action) in [
            ("GET noarch/a-1-0.conda", false, "", Download { key }),
            ("HEAD dev/noarch/a-1-0.conda", true, "dev", Download { key }),
            ("GET dev", true, "dev", Download { key: "" }),
            ("PUT dev/noarch/a-1-0.conda", false, "dev", Upload { key }),
            (
                "PUT dev/noarch/a-1-0.conda?",
                false,
                "",
                Upload {
                    key: "dev/noarch/a-1-0.conda",
                },
            ),
            (
                "DELETE dev/noarch/a-1-0.conda.yanked",
                true,
                "dev",
                Unyank { package: key },
            ),
            (
                "POST api/channels/dev/upload/a.conda?",
                true,
                "dev",
                QuetzUpload { file: "a.conda" },
            ),
            ("POST api/v1/upload/dev", false, "dev", PrefixUpload),
            ("POST noarch/a-1-0.conda", false, "", Unknown),
        ] {
            let (method, path) = request.split_once(' ').unwrap();
            let route = Route::parse(
                &method.parse().unwrap(),
                path.trim_end_matches('?'),
                path.ends_with('?'),
                has_names,
            );
            assert_eq!(route, Route { channel, action }, "{request}");
        }
    }
}
