//! The `GIT_*` variables, by which conda-build describes a source's commit.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use repack_process::{Inherit, Process, Runner};

/// Leaves out those that have no value, as in a repository without tags.
pub async fn git_variables(
    runner: &Runner,
    git: &Path,
    repository: &Path,
) -> io::Result<BTreeMap<String, String>> {
    let ask = async |args: &[&str]| {
        // Without `--git-dir`, git would go on to a repository above the folder.
        let process = Process::new(git, Inherit::Credentials)
            .args(["--git-dir=.git"])
            .args(args)
            .in_folder(repository);
        let ran = runner.capture(&process).await?;
        io::Result::Ok(ran.status.success().then(|| ran.stdout.trim().to_owned()))
    };
    let mut variables = BTreeMap::new();
    if let Some(description) = ask(&["describe", "--tags", "--long", "HEAD"]).await? {
        variables = from_description(&description);
    } else if let Some(short) = ask(&["rev-parse", "--short", "HEAD"]).await? {
        variables.insert("GIT_DESCRIBE_HASH".into(), format!("g{short}"));
    }
    if let Some(commit) = ask(&["rev-parse", "HEAD"]).await? {
        variables.insert("GIT_FULL_HASH".into(), commit);
    }
    Ok(variables)
}

/// Reads `TAG-NUMBER-gHASH`.
fn from_description(description: &str) -> BTreeMap<String, String> {
    let parts: Vec<_> = description.rsplitn(3, '-').collect();
    let [hash, number, tag] = parts[..] else {
        return BTreeMap::new();
    };
    let release = tag.trim_start_matches(|c: char| c.is_ascii_alphabetic() || "_-".contains(c));
    let pep_440 = if number == "0" {
        release.to_owned()
    } else {
        format!("{release}.post{number}+{}", hash.trim_start_matches('g'))
    };
    BTreeMap::from([
        ("GIT_DESCRIBE_TAG".into(), tag.into()),
        ("GIT_DESCRIBE_NUMBER".into(), number.into()),
        ("GIT_DESCRIBE_HASH".into(), hash.into()),
        ("GIT_DESCRIBE_TAG_PEP440".into(), pep_440),
        ("GIT_BUILD_STR".into(), format!("{number}_{hash}")),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_description_is_split_from_its_end() {
        for (description, tag, pep_440, build) in [
            ("v1.2-0-gabc1234", "v1.2", "1.2", "0_gabc1234"),
            (
                "my-lib-2.0-3-g0a1b2c3",
                "my-lib-2.0",
                "2.0.post3+0a1b2c3",
                "3_g0a1b2c3",
            ),
        ] {
            let variables = from_description(description);
            assert_eq!(variables["GIT_DESCRIBE_TAG"], tag);
            assert_eq!(variables["GIT_DESCRIBE_TAG_PEP440"], pep_440);
            assert_eq!(variables["GIT_BUILD_STR"], build);
        }
    }
}
