//! What pip's log says. pip has one exit status for every failure, and prints the same words for most.

use repack_http::{is_temporary, redact, status_after};
use reqwest::StatusCode;

/// The text of pip's `--log`, which is complete whatever the user's settings hide.
pub(crate) struct PipLog {
    pub text: String,
}

/// A request that a server turned down.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Rejection {
    pub status: StatusCode,
    /// Without credentials. Empty if the log does not give it.
    pub url: String,
}

impl PipLog {
    /// Each line without its time.
    fn messages(&self) -> impl Iterator<Item = &str> {
        let lines = self.text.lines();
        lines.filter_map(|line| Some(line.split_once(' ')?.1.trim()))
    }

    /// The sha256 of a file that lacked the required one.
    pub fn wrong_sha256(&self) -> Option<&str> {
        let mut messages = self.messages();
        messages.find_map(|message| Some(message.strip_prefix("Got ")?.trim()))
    }

    /// Of several, a temporary one, since that index may have the wheel.
    pub fn rejection(&self) -> Option<Rejection> {
        let rejections = self.messages().filter_map(rejection_in);
        rejections.min_by_key(|rejection| !is_temporary(rejection.status))
    }

    /// The index's reason, if the chosen file is yanked.
    pub fn yank_reason(&self) -> Option<&str> {
        let mut messages = self.messages();
        messages.find_map(|message| message.strip_prefix("Reason for being yanked: "))
    }

    /// Whether pip found nothing but files of `version` that do not suit. An empty version is any.
    pub fn found_only_unsuitable_files(&self, version: &str) -> bool {
        let is_unsuitable = |message: &str| {
            message.starts_with("Skipping link: none of the wheel's tags")
                || message.starts_with("Skipping link: No sources permitted")
        };
        let is_of_version = |message: &str| {
            let names = |end| message.contains(&format!("-{version}{end}"));
            version.is_empty() || ["-", ".tar", ".zip"].into_iter().any(names)
        };
        let mut messages = self.messages();
        self.text.contains("No matching distribution found")
            && messages.any(|message| is_unsuitable(message) && is_of_version(message))
    }
}

fn rejection_in(message: &str) -> Option<Rejection> {
    let of_page = message.strip_prefix("Could not fetch URL ");
    let page = of_page.and_then(|rest| rest.split_once(": "));
    let status = status_after("ResponseError('too many ", message)
        .or(status_after("HTTP error ", message))
        .or(page.and_then(|(_, cause)| status_after("", cause)))?;
    // That is how an index says that it lacks the project.
    if page.is_some() && status == StatusCode::NOT_FOUND {
        return None;
    }
    let url = message.split(' ').find(|word| word.contains("://"));
    Some(Rejection {
        status,
        url: redact(url.unwrap_or_default().trim_end_matches(':')),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log(messages: &[&str]) -> PipLog {
        let lines = messages.iter().map(|message| format!("TIME {message}\n"));
        PipLog {
            text: lines.collect(),
        }
    }

    #[test]
    fn the_status_is_found_for_a_page_and_for_a_file() {
        let denied = "Could not fetch URL http://h/a/: 401 Client Error: Unauthorized for url: http://h/a/ - skipping";
        let absent = "Could not fetch URL http://h/a/: 404 Client Error: Not Found - skipping";
        let busy = "Could not fetch URL http://i/a/: Max retries exceeded (Caused by ResponseError('too many 503 error responses')) - skipping";
        let refused = "Could not fetch URL http://h/a/: connection error: refused - skipping";
        let file = "  ERROR: HTTP error 403 while getting http://h/a.whl (from http://h/a/)";
        let cases: [(&[&str], _); 5] = [
            (&[absent, denied], Some("401 http://h/a/")),
            (&[denied, busy], Some("503 http://i/a/")),
            (&[file], Some("403 http://h/a.whl")),
            (&[absent], None),
            (&[refused], None),
        ];
        for (messages, expected) in cases {
            let rejection = log(messages).rejection();
            let found = rejection.map(|found| format!("{} {}", found.status.as_u16(), found.url));
            assert_eq!(found.as_deref(), expected, "{messages:?}");
        }
    }

    #[test]
    fn only_files_of_the_wanted_version_count_as_unsuitable() {
        let log = log(&[
            "  Skipping link: none of the wheel's tags (py3-none-win32) are compatible: http://h/a-1.0.1-py3-none-win32.whl",
            "  Skipping link: No sources permitted for a: http://h/a-2.0.tar.gz",
            "ERROR: No matching distribution found for a",
        ]);
        for (version, expected) in [("1.0.1", true), ("2.0", true), ("", true), ("1.0", false)] {
            let found = log.found_only_unsuitable_files(version);
            assert_eq!(found, expected, "{version}");
        }
    }
}
